"""Images: reading any file as the pixels that it shows, and preparing those for an encoder."""
