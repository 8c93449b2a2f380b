# The shipped `generated` model, second run. It goes after generated.yaml, with --init from the
# first. Rendered images match their depth too well, so this run teaches it to doubt them.
augmentation: {image_shift_px: 5, blank_image: 0.25}
optimiser: {learning_rate: 0.003}
schedule: {stage1_steps: 3500, freeze_norms_at: 0}
