# The paper's NYU recipe: 50,000 frames of 304x228, with 500 points. --data is the folder that
# holds train/ and val/. val/ is the test set, so a few training scenes are kept for validation.
network: {variant: paper, mask_channel: false, drop_rate: 0.1, depth_unit_m: 3}
datasets:
  - {path: train, exclude: study*, limit: 50000, completion_teacher: maps, monocular_teacher: maps}
validation:
  - {path: train, only: study*, limit: 200}
augmentation: {crop: [224, 288]}
loss: {sparse: 1, structure: 0.2, ssim: 1, edge: 5, adapt: true, confidence: 0}
optimiser: {name: adam, learning_rate: 1.0e-3, batch_size: 15}
schedule:
  stage1_steps: 66000
  stage2_steps: 33000
  finetune_steps: 10000  # on the real labels alone
  validate_every: 2000
  checkpoint_every: 1000
