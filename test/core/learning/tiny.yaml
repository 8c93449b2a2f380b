network: {widths: [16, 16, 16, 16], depths: [1, 1, 1, 1], drop_rate: 0.1}
datasets:
  - {path: "generated:streets:3", completion_teacher: truth, monocular_teacher: truth, in_memory: true}
validation:
  - {path: "generated:streets:1:50", limit: 1}
augmentation: {crop: [64, 96]}
optimiser: {batch_size: 2, learning_rate: 0.003}
schedule:
  stage1_steps: 10
  stage2_steps: 30
  finetune_steps: 5
  freeze_norms_at: 0.7
  validate_every: 10
  checkpoint_every: 7
  log_every: 5
