# Adds the surfaces to a `guided` network, at `default`'s size. Give it after `shipped_large`.
seed: 0
network: {widths: [48, 64, 96, 128], depths: [1, 2, 3, 2]}
loss: {root: 0.5, relative: 5}
optimiser: {learning_rate: 0.0025}
schedule: {stage2_steps: 14500}
