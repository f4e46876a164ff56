"""What runs a bundle's graphs. `interface` says what a backend does, and `registry` lists them."""
