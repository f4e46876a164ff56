"""What training is shown: sampling, augmentation, and the choice of the subject."""
