"""`make gpu`: all that only a real card can tell, in one run. docs/gpu.md describes it."""
