"""Training samples: the mix of datasets, the labels, the teachers and the augmentation."""
