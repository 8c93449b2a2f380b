# What `train --bag` starts from. The dataset without a path is the bag's first 70 %.
licence: LicenseRef-your-own-data
datasets:
  - {beam_steps: [1, 2], held_out: 0.25}
augmentation: {crop: [128, 192], crops_per_frame: 2, colour: 0.15, blank_image: 0.05, typical_depth_m: 12}
loss: {squared: 0, root: 0.3, relative: 5, confidence: 0.03, adapt: false}
optimiser: {name: muon, learning_rate: 4.0e-4, batch_size: 8, clip_norm: 1}
schedule:
  stage1_steps: 0
  stage2_steps: 600
  warmup_steps: 20
  freeze_norms_at: 0  # One bag's statistics must not replace those of all the training data.
