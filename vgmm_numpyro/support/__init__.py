"""Plumbing that knows nothing of mixtures."""
