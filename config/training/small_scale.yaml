# The paper's two stages with the shipped network, short enough for one CPU core, to try the
# ablations on. Labels are held-out beams. Exact generated depth stands in for the monocular teacher.
datasets:
  - path: kitti_train
    exclude: drive0009_*
    weight: 0.6
    completion_teacher: maps
    held_out: 0.15
    in_memory: true
  - path: generated:streets:300
    weight: 0.4
    labels: beams
    held_out: 0.15
    monocular_teacher: truth
    max_gap_px: 32
validation:
  - {path: kitti_train, only: drive0009_*, limit: 4}
augmentation: {crop: [128, 192], crops_per_frame: 2}
loss: {squared: 0.02}
optimiser: {name: adam, learning_rate: 3.0e-3, batch_size: 8, clip_norm: 1, precision: mixed}
schedule:
  stage1_steps: 400
  stage2_steps: 400
  warmup_steps: 20
  freeze_norms_at: 0.2
  validate_every: 100
  log_every: 100
