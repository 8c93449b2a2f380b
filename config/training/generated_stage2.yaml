# Give it after `generated`. Rendered images match their depth too well, so this shifts and blanks
# them, and the network learns to tolerate misalignment.
augmentation: {image_shift_px: 5, blank_image: 0.25}
optimiser: {learning_rate: 0.003}
schedule: {stage1_steps: 3500, freeze_norms_at: 0}
