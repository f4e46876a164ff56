"""Fitting a bundle's probabilities and intervals on labelled images."""
