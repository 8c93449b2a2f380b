# What `train --bag` starts from. The dataset without a path is the bag's first 70 %.
licence: LicenseRef-your-own-data
datasets:
  - {weight: 0.6, beam_steps: [1, 2], held_out: 0.25, max_gap_px: 64}
  # A bag has no labels between its beams. Without these scenes, the model would forget thin
  # obstacles and how to use remembered returns.
  - path: generated:halls:60
    weight: 0.4
    exact_edges: true
    beam_steps: [1, 2, 2]
    remembered: 0.45
    obstacles: 0.2
    unhit_bars: 0.3
    max_gap_px: 64
augmentation: {crop: [128, 192], crops_per_frame: 2, colour: 0.15, blank_image: 0.05}
loss: {squared: 0, root: 0.5, relative: 8, mixture: 0.5, doubt: 4, adapt: false}
optimiser: {name: muon, learning_rate: 4.0e-4, batch_size: 8, clip_norm: 1}
schedule:
  stage1_steps: 0
  stage2_steps: 600
  warmup_steps: 20
  freeze_norms_at: 0  # One bag's statistics must not replace those of all the training data.
