"""The Gaussian family's distributions, one to a file."""
