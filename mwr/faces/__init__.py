"""Find the faces in a photo, and align them as a model expects."""
