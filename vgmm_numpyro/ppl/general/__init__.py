"""Inference for any NumPyro model of a mixture. Start at `target.py`."""
