"""The model and guide in NumPyro. Start at `model.py`. No other layer imports NumPyro."""

from vgmm_numpyro.ppl.sites import family, gaussian, student, weights  # noqa: F401
