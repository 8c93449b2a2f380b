# The shipped `large` model. models/README.md says what --data must hold.
licence: CC-BY-NC-SA-3.0
network: {variant: guarded, cell_columns: 4, widths: [48, 80, 112, 128], depths: [1, 2, 4, 2]}
# The mean learns mostly from the completion teacher, or from the truth in its place. The surfaces
# and the confidence learn from measured labels.
datasets:
  - path: kitti_truth
    weight: 0.4
    labels: both
    completion_teacher: truth
    beam_steps: [1, 1, 1, 1, 2, 4]
    uneven: 0.7
    obstacles: 0.1
    in_memory: true
  - path: drive0009
    weight: 0.07
    completion_teacher: model
    teacher_model: large
    beam_steps: [2, 4, 4]
    uneven: 0.4
    remembered: 0.15
    obstacles: 0.1
    in_memory: true
  - path: kitti_train
    weight: 0.1
    completion_teacher: maps
    beam_steps: [1, 1, 2]
    uneven: 0.3
    in_memory: true
  - path: kitti_train
    weight: 0.12
    completion_teacher: model
    teacher_model: large
    beam_steps: [2, 4, 4, 4]
    uneven: 0.3
    obstacles: 0.1
    in_memory: true
  - path: nyu_train
    weight: 0.09
    completion_teacher: truth
    points: [500, 500, 500, 500, 250, 1500]
    in_memory: true
  - path: generated:streets:1000
    weight: 0.08
    completion_teacher: truth
    beam_steps: [2, 4, 4]
    uneven: 0.3
    remembered: 0.15
    max_gap_px: 64
  - path: generated:halls:1100
    weight: 0.24
    completion_teacher: truth
    beam_steps: [1, 2, 2]
    remembered: 0.45
    obstacles: 0.2
    unhit_bars: 0.17
    max_gap_px: 64
  - path: generated:heaps:700
    weight: 0.15
    completion_teacher: truth
    beam_steps: [1, 2, 2]
    remembered: 0.15
    obstacles: 0.1
    unhit_bars: 0.03
    max_gap_px: 64
augmentation:
  crop: [128, 192]
  blank_image: 0.03
  dropout: 0.05
  holes: 0.06
  far_crops: true
  camera_faults: 0.08
  most_pasted: 2
  remembered_bars: 0.8
loss:
  sparse: 0.2
  squared: 0
  root: 1.5
  relative: 6
  mixture: 0.5
  doubt: 5
  thin: 3.5
  phantom: 1.8
  seen_through: 7.5
  too_near: 0.4
  adapt: false
optimiser:
  name: muon
  learning_rate: 0.0012
  weight_decay: 0.02
  batch_size: 12
  clip_norm: 1
  precision: auto
schedule:
  stage1_steps: 0
  stage2_steps: 13000
  warmup_steps: 60
  freeze_norms_at: 0
  checkpoint_every: 500
  log_every: 250
