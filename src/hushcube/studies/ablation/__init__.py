"""Training runs that differ in their augmentation, paired by seed."""
