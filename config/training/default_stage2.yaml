# The shipped `default` model, second run: the real scans' held-out beams join the teacher.
# It goes after generated.yaml, with --init from the first run.
datasets:
  - path: kitti_train
    exclude: drive0009_*
    weight: 0.46
    completion_teacher: maps
    beam_steps: [1, 1, 1, 1, 2, 2, 4, 4, 8]
    held_out: 0
    in_memory: true
  - path: lyft_train
    weight: 0.05
    beam_steps: [2, 2, 4]
    zooms: [0.6, 1]
    in_memory: true
  - path: generated:streets:2000
    weight: 0.2
    completion_teacher: truth
    beam_steps: [1, 1, 2, 4]
    max_gap_px: 48
  - path: generated:rooms:400
    weight: 0.04
    completion_teacher: truth
    beam_steps: [1, 2, 4]
    points_share: 0.2
    points: [300, 700, 2000]
    max_gap_px: 64
  - path: nyu_train
    exclude: 014*
    weight: 0.25
    completion_teacher: truth
    points: [500, 500, 500, 500, 250, 1500]
    in_memory: true
validation: []
loss: {sparse: 0.5}
optimiser: {learning_rate: 0.002}
schedule: {stage1_steps: 0, stage2_steps: 30000, freeze_norms_at: 0}
