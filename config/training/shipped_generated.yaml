# The shipped `generated` model, from generated scenes alone. No --data is needed.
# The earlier runs train a `guided` network. This run adds the surfaces.
earlier_runs:
  - generated
  - generated generated_stage2
licence: Apache-2.0
network: {variant: surfaces}
datasets:
  - path: generated:streets:1000
    weight: 0.88
    beam_steps: [1, 1, 2, 4, 4]
    uneven: 0.4
    max_gap_px: 64
  - path: generated:rooms:200
    weight: 0.12
    beam_steps: [1, 2]
    points_share: 0.5
    points: [300, 700, 2000]
    max_gap_px: 64
augmentation:
  crop: [128, 192]
  crops_per_frame: 4
  blank_image: 0.08
  image_shift_px: 1.5
  dropout: 0.08
  holes: 0.08
  far_crops: true
  typical_depth_m: 12
loss: {squared: 0, root: 0.4, relative: 5, mixture: 0.5, doubt: 1, adapt: false}
optimiser: {name: muon, learning_rate: 0.003, weight_decay: 0.02, batch_size: 16, clip_norm: 1}
schedule:
  stage1_steps: 0
  stage2_steps: 6500
  warmup_steps: 30
  freeze_norms_at: 0
  checkpoint_every: 500
  log_every: 250
