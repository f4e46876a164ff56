"""How right a bundle is: scores on a label list, and pictures of its errors."""
