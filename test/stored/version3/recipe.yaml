licence: Apache-2.0
network: {variant: guarded, widths: [4, 4, 4, 4], depths: [1, 1, 1, 1]}
datasets:
  - {path: "generated:rooms:1", completion_teacher: truth, remembered: 1}
augmentation: {crop: [64, 64]}
optimiser: {name: muon, batch_size: 2}
schedule: {stage1_steps: 4, stage2_steps: 0, checkpoint_every: 3}
