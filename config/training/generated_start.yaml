# The first and longest part of shipped_generated. From fresh weights, it learns the depth, and to
# notice what lies between the beams. It has more thin things than real scenes do.
licence: Apache-2.0
network: {variant: guarded}
datasets:
  - path: generated:streets:3000
    weight: 0.62
    beam_steps: [1, 1, 1, 2, 4, 4, 4]
    uneven: 0.6
    remembered: 0.12
    obstacles: 0.07
    unhit_bars: 0.03
    max_gap_px: 64
  - path: generated:halls:3500
    exact_edges: true
    weight: 0.36
    beam_steps: [1, 2, 2]
    remembered: 0.55
    obstacles: 0.3
    unhit_bars: 0.22
    max_gap_px: 64
  - path: generated:heaps:2500
    exact_edges: true
    weight: 0.36
    beam_steps: [1, 2, 2]
    points_share: 0.15
    points: [400, 700, 2000]
    remembered: 0.25
    obstacles: 0.2
    unhit_bars: 0.05
    max_gap_px: 64
  - path: generated:rooms:1000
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
  holes: 0.1
  far_crops: true
  camera_faults: 0.25
  mixed_returns: 0.08
  stray_returns: 0.03
  most_pasted: 2
  remembered_bars: 0.8
  remembered_noise_m: 0.025
  outer_beams: 0.12
loss:
  squared: 0
  root: 0.7
  relative: 8
  farther: 0.35
  mixture: 0.5
  doubt: 8
  thin: 3.5
  phantom: 0.45
  too_near: 0.9
  too_far: 0.5
  seen_through: 9
  adapt: false
optimiser:
  name: muon
  learning_rate: 0.0025
  weight_decay: 0.03
  batch_size: 48
  clip_norm: 1
  precision: auto
schedule:
  stage1_steps: 0
  stage2_steps: 62000
  warmup_steps: 200
  freeze_norms_at: 0.1
  validate_every: 10000
  checkpoint_every: 2000
  log_every: 1000
