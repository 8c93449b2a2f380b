# The shipped `large` model. models/README.md says what --data must hold.
# The earlier runs are the paper's two stages on a `guided` network, and then one that adds the
# surfaces. This run widens and deepens that network.
earlier_runs:
  - generated default_stage1
  - generated default_stage2
  - generated default_stage2 default_stage3
  - shipped_large default_surfaces
licence: CC-BY-NC-SA-3.0
seed: 2
network: {variant: surfaces, widths: [96, 128, 160, 192], depths: [2, 3, 4, 2]}
# The mean learns mostly from the completion teacher, or from the truth in its place. The surfaces
# learn from measured labels. The excluded frames are for validation.
datasets:
  - path: kitti_truth
    weight: 0.27
    labels: both
    completion_teacher: truth
    beam_steps: [1, 1, 2, 4]
    uneven: 0.7
    in_memory: true
  - path: drive0001_official
    weight: 0.025
    completion_teacher: truth
    in_memory: true
  - path: drive0001
    weight: 0.03
    completion_teacher: truth
    beam_steps: [2, 4, 4]
    uneven: 0.4
    in_memory: true
  - path: drive0009_left
    exclude: "*_0[45]?"
    weight: 0.04
    completion_teacher: truth
    beam_steps: [2, 4, 4]
    uneven: 0.4
    in_memory: true
  - path: drive0009_right
    exclude: "*_0[45]?"
    weight: 0.045
    completion_teacher: truth
    beam_steps: [2, 4, 4]
    uneven: 0.6
    in_memory: true
  - path: kitti_train
    exclude: object_06*
    weight: 0.27
    completion_teacher: maps
    beam_steps: [1, 1, 1, 2, 4, 4, 4, 4]
    uneven: 0.3
    in_memory: true
  - path: lyft_train
    weight: 0.015
    beam_steps: [2, 4]
    zooms: [0.6, 1]
    in_memory: true
  - path: generated:streets:1000
    weight: 0.16
    completion_teacher: truth
    beam_steps: [2, 4, 4]
    uneven: 0.3
    max_gap_px: 64
  - path: generated:streets:1000  # As a small image has it: a return in most of the pixels.
    weight: 0.02
    completion_teacher: truth
    zooms: [0.3, 0.45, 0.6]
    max_gap_px: 64
  - path: generated:rooms:200
    weight: 0.015
    completion_teacher: truth
    beam_steps: [1, 2, 4]
    max_gap_px: 64
  - path: nyu_train
    weight: 0.13
    completion_teacher: truth
    points: [500, 500, 500, 500, 250, 1500]
    in_memory: true
augmentation:
  crop: [128, 192]
  blank_image: 0.03
  dropout: 0.05
  holes: 0.08
  far_crops: true
  typical_depth_m: 12
loss: {sparse: 0.2, squared: 0, root: 0.7, relative: 4, mixture: 0.5, doubt: 1.5, adapt: false}
optimiser:
  name: muon
  learning_rate: 0.002
  weight_decay: 0.02
  batch_size: 16
  clip_norm: 1
  precision: mixed
schedule:
  stage1_steps: 0
  stage2_steps: 12000
  warmup_steps: 60
  freeze_norms_at: 0
  checkpoint_every: 500
  log_every: 250
