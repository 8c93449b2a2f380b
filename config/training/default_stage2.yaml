# The paper's stage 2 on real scans: held-out beams join the teacher. Give it after `generated`.
licence: CC-BY-NC-SA-3.0
datasets:
  - path: kitti_train
    weight: 0.48
    completion_teacher: maps
    beam_steps: [1, 1, 1, 1, 1, 1, 2, 2, 4]
    held_out: 0
    in_memory: true
  - path: kitti_train
    weight: 0.07
    beam_steps: [2, 2, 2, 8]
    in_memory: true
  - path: lyft_train
    weight: 0.04
    beam_steps: [2, 2, 4]
    zooms: [0.6, 1]
    in_memory: true
  - path: generated:streets:2000
    weight: 0.14
    beam_steps: [1, 1, 2, 4]
    max_gap_px: 48
  - path: generated:rooms:400
    weight: 0.04
    beam_steps: [1, 2, 4]
    points_share: 0.2
    points: [300, 700, 2000]
    max_gap_px: 64
  - path: nyu_train
    weight: 0.23
    points: [500, 500, 500, 500, 250, 1500]
    in_memory: true
validation: []
optimiser: {learning_rate: 0.003}
schedule: {stage1_steps: 0, stage2_steps: 32000, freeze_norms_at: 0}
