# The second part of shipped_generated. It has more thin things, and weighs the doubt more.
seed: 1
licence: Apache-2.0
network: {variant: guarded}
datasets:
  - path: generated:streets:1000
    weight: 0.62
    beam_steps: [1, 1, 1, 2, 4, 4, 4]
    uneven: 0.6
    remembered: 0.12
    obstacles: 0.05
    unhit_bars: 0.03
    max_gap_px: 64
  - path: generated:halls:1100
    exact_edges: true
    weight: 0.34
    beam_steps: [1, 2, 2]
    remembered: 0.55
    obstacles: 0.25
    unhit_bars: 0.22
    max_gap_px: 64
  - path: generated:heaps:700
    exact_edges: true
    weight: 0.3
    beam_steps: [1, 2, 2]
    points_share: 0.15
    points: [400, 700, 2000]
    remembered: 0.25
    obstacles: 0.15
    unhit_bars: 0.05
    max_gap_px: 64
  - path: generated:rooms:200
    exact_edges: true
    weight: 0.1
    beam_steps: [1, 2]
    points_share: 0.6
    points: [400, 700, 2000]
    remembered: 0.3
    max_gap_px: 64
# Scenes that are never trained on: their seeds start beyond those above.
validation:
  - {path: "generated:streets:12:100000", beam_steps: [1, 2, 4]}
  - {path: "generated:halls:12:100000", beam_steps: [1, 2]}
  - {path: "generated:heaps:8:100000", beam_steps: [1, 2]}
augmentation:
  crop: [128, 256]
  crops_per_frame: 3
  blank_image: 0.03
  image_shift_px: 2.3
  clutter: 0.15
  dropout: 0.08
  holes: 0.08
  far_crops: true
  camera_faults: 0.12
  mixed_returns: 0.08
  most_pasted: 2
  remembered_bars: 0.8
loss:
  squared: 0
  root: 0.7
  relative: 8
  farther: 0.35
  mixture: 0.5
  doubt: 8
  thin: 4
  phantom: 0.55
  too_near: 0.95
  too_far: 0.5
  seen_through: 7
  adapt: false
optimiser:
  name: muon
  learning_rate: 0.0016
  weight_decay: 0.02
  batch_size: 12
  clip_norm: 1
  precision: auto
schedule:
  stage1_steps: 0
  stage2_steps: 22000
  warmup_steps: 60
  freeze_norms_at: 0
  validate_every: 2000
  checkpoint_every: 500
  log_every: 250
