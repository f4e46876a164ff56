"""What the benchmark compares us with."""
