# The paper's KITTI recipe. --data is the folder that holds train/ and raw/.
# The paper gives no lengths: these are 20, 10 and 3 passes over the data.
licence: CC-BY-NC-SA-3.0
network: {variant: paper, mask_channel: false, drop_rate: 0.1, depth_unit_m: 20}
datasets:
  - path: train
    exclude: 2011_09_26_drive_0009_sync/*
    completion_teacher: maps
    monocular_teacher: maps
# Validation steers the loss weights, so it uses a training drive, not the frames that are scored.
validation:
  - {path: train, only: 2011_09_26_drive_0009_sync/*, limit: 200}
augmentation: {crop: [352, 1216]}
loss: {sparse: 1, structure: 1, ssim: 1, edge: 5, adapt: true, confidence: 0}
optimiser: {name: adam, learning_rate: 1.0e-3, batch_size: 15}
schedule:
  stage1_steps: 115000
  stage2_steps: 58000
  finetune_steps: 17000  # on the real labels alone
  validate_every: 2000
  checkpoint_every: 1000
