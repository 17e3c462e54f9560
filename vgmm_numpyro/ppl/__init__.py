"""The model and guide in NumPyro. Start at `model.py`. No other layer imports NumPyro."""

import numpyro  # noqa: F401  ArviZ 1 loads it lazily, which breaks if a submodule comes first.

from vgmm_numpyro.ppl.sites import (  # noqa: F401
    categorical,
    deconvolution,
    family,
    gaussian,
    low_rank,
    regression,
    softmax,
    student,
    weights,
)
