# The shipped `generated` model, from generated scenes alone. No --data is needed.
# The earlier run does most of the learning. This short one sets how readily the network doubts,
# and teaches it not to put a place without returns behind all the returns around it.
earlier_runs: [generated_start]
seed: 2
licence: Apache-2.0
network: {variant: guarded}
datasets:
  - path: generated:streets:1000
    weight: 0.62
    beam_steps: [1, 1, 1, 2, 4, 4, 4]
    uneven: 0.6
    remembered: 0.12
    obstacles: 0.07
    unhit_bars: 0.02
    max_gap_px: 64
  - path: generated:halls:1100
    exact_edges: true
    weight: 0.36
    beam_steps: [1, 2, 2]
    remembered: 0.55
    obstacles: 0.3
    unhit_bars: 0.12
    max_gap_px: 64
  - path: generated:heaps:700
    exact_edges: true
    weight: 0.36
    beam_steps: [1, 2, 2]
    points_share: 0.15
    points: [400, 700, 2000]
    remembered: 0.25
    obstacles: 0.2
    unhit_bars: 0.03
    max_gap_px: 64
  - path: generated:rooms:200
    exact_edges: true
    weight: 0.16
    beam_steps: [1, 2, 2]
    points_share: 0.4
    points: [400, 700, 2000]
    remembered: 0.4
    obstacles: 0.05
    unhit_bars: 0.03
    max_gap_px: 64
# Scenes that are never trained on: their seeds start beyond those above.
validation:
  - {path: "generated:streets:12:100000", beam_steps: [1, 2, 4]}
  - {path: "generated:halls:12:100000", beam_steps: [1, 2]}
  - {path: "generated:heaps:8:100000", beam_steps: [1, 2]}
augmentation:
  crop: [160, 320]
  crops_per_frame: 3
  blank_image: 0.03
  image_shift_px: 2.3
  clutter: 0.15
  dropout: 0.08
  holes: 0.25
  far_crops: true
  camera_faults: 0.25
  mixed_returns: 0.08
  most_pasted: 2
  remembered_bars: 0.8
  remembered_noise_m: 0.025
  outer_beams: 0.12
loss:
  squared: 0
  root: 0.7
  relative: 8
  farther: 0.35
  farthest: 1.03
  mixture: 0.5
  doubt: 8
  thin: 3.5
  phantom: 0.45
  too_near: 0.9
  too_far: 0.5
  seen_through: 12
  adapt: false
optimiser:
  name: muon
  learning_rate: 0.00015
  weight_decay: 0.03
  batch_size: 24
  clip_norm: 1
  precision: auto
schedule:
  stage1_steps: 0
  stage2_steps: 1200
  warmup_steps: 60
  freeze_norms_at: 0
  validate_every: 1200
  checkpoint_every: 500
  log_every: 250
