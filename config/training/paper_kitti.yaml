# The paper's KITTI recipe. --data is the folder that holds train/, val_selection_cropped's parent
# depth_selection/, and raw/. The paper gives no lengths: these are 20, 10 and 3 passes over the data.
network: {variant: paper, drop_rate: 0.1, depth_unit_m: 20}
datasets:
  - {path: train, completion_teacher: maps, monocular_teacher: maps}
validation:
  - {path: depth_selection/val_selection_cropped, limit: 200}
augmentation: {crop: [352, 1216]}
loss: {sparse: 1, structure: 1, ssim: 1, edge: 5, adapt: true}
optimiser: {name: adam, learning_rate: 1.0e-3, batch_size: 15}
schedule:
  stage1_steps: 115000
  stage2_steps: 58000
  finetune_steps: 17000  # on the real labels alone
  validate_every: 2000
  checkpoint_every: 1000
