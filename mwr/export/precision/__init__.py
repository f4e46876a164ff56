"""Lower precisions of a bundle: making, checking and scoring them."""
