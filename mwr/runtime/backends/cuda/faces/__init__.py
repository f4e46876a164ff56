"""Finding and aligning faces on the GPU, from a picture that is uploaded once."""
