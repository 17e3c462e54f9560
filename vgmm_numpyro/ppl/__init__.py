"""The model and guide in NumPyro. No other layer imports it."""
