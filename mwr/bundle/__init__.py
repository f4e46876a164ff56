"""The bundle's format: its manifest, and reading and checking its files."""
