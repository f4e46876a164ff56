"""How fast a bundle is, and how much memory it takes."""
