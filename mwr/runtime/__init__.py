"""Load a bundle and predict with it. Nothing here imports PyTorch."""
