"""`mwr adapt`: a correction from a user's labelled images."""
