# The shipped `default` model, third run: it smooths the combed edges that the second one leaves
# between sparse beams. It goes after default_stage2.yaml, with --init from that run.
seed: 1
loss: {ripple: 25}
optimiser: {learning_rate: 0.0015}
schedule: {stage2_steps: 10000}
