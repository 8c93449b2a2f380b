# A `guided` network from generated scenes alone, and the base of the recipes below it in
# models/README.md. Exact depth stands in for the completion teacher. No --data is needed.
licence: Apache-2.0
datasets:
  - path: generated:streets:2000
    weight: 0.8
    completion_teacher: truth
    beam_steps: [1, 1, 2, 4]
    max_gap_px: 48
  - path: generated:rooms:400
    weight: 0.2
    completion_teacher: truth
    beam_steps: [1, 2]
    points_share: 0.5
    points: [300, 700, 2000]
    max_gap_px: 64
validation:
  - {path: "generated:streets:12:900000", limit: 24, beam_steps: [1, 2, 4]}
augmentation:
  crop: [128, 192]
  crops_per_frame: 2
  blank_image: 0.05
  dropout: 0.1
  typical_depth_m: 12
loss: {squared: 0, root: 0.3, relative: 5, confidence: 0.03, adapt: false}
optimiser:
  name: muon
  learning_rate: 0.005
  weight_decay: 0.02
  batch_size: 12
  clip_norm: 1
  precision: mixed
schedule:
  stage1_steps: 7000
  stage2_steps: 0
  warmup_steps: 50
  freeze_norms_at: 0.04
  checkpoint_every: 500
  log_every: 250
