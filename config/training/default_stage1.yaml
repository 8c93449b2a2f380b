# The paper's stage 1 on real scans: the completion teacher alone. Give it after `generated`.
licence: CC-BY-NC-SA-3.0
datasets:
  - path: kitti_train
    exclude: drive0009_*
    weight: 0.42
    completion_teacher: maps
    beam_steps: [1, 1, 1, 2, 4]
    held_out: 0
    in_memory: true
  - path: generated:streets:2000
    weight: 0.3
    completion_teacher: truth
    beam_steps: [1, 1, 2, 4]
    max_gap_px: 48
  - path: generated:rooms:400
    weight: 0.05
    completion_teacher: truth
    beam_steps: [1, 2]
    points_share: 0.3
    points: [300, 700, 2000]
    max_gap_px: 64
  - path: nyu_train
    exclude: 014*
    weight: 0.23
    completion_teacher: truth
    points: [500, 500, 500, 500, 250, 1500]
    in_memory: true
validation:
  - {path: kitti_train, only: drive0009_*, limit: 7}
optimiser: {learning_rate: 0.004}
schedule: {stage1_steps: 22000, freeze_norms_at: 0.015, validate_every: 2000}
