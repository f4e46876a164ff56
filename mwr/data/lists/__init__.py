"""Label lists: which image has which rank, and how a list is split."""
