"""Programs that measure the figures in the manual. Run each with `python -m benchmarks.NAME`."""
