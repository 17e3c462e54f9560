"""The model and guide in NumPyro. No other layer imports it."""

import jax  # noqa: F401

from vgmm_numpyro.values import register_pytrees

register_pytrees()
