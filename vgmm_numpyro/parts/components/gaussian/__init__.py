"""Gaussian components. Start at `components.py`."""
