"""The hyperprior on how strongly groups are pooled, which gamma and kappa share."""

import numpy as np

from vgmm_numpyro.support.arrays import Array

FIRST = np.array(10.0)
"""The strength that learning starts from."""
_WEAKEST, _STRONGEST = 1e-14, 1e8


def log_hyperprior(strength: Array) -> Array:
    """The log density of ln(strength), if the groups' share of the variance is uniform."""
    return np.log(strength) - 2 * np.log1p(strength)


def limits(strength: Array) -> tuple[Array, Array]:
    """Of a step in ln(strength)."""
    return np.log(_WEAKEST / strength), np.log(_STRONGEST / strength)
