"""What users bring: images, videos and label lists, and how an image is prepared."""
