# Adds the loss against stripes between sparse beams. Give it after `generated default_stage2`.
seed: 1
loss: {ripple: 25}
optimiser: {learning_rate: 0.0015}
schedule: {stage2_steps: 10000}
