"""Video: the frames of files and cameras, as a player shows them."""
