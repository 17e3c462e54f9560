"""Where to cut the rows of one regression in two."""

from __future__ import annotations

import numpy as np

from vgmm_numpyro.support.arrays import Array, Bool, Float
from vgmm_numpyro.support.linalg import root_of_inverse, with_ones
from vgmm_numpyro.support.principal import principal_axes

_CROSSINGS, _BENDS, _STEPS = 3, 2, 5


def cuts_between_lines(
    residuals: Float[Array, "D N"], covariates: Float[Array, "P N"], weight: Float[Array, " N"]
) -> list[Bool[Array, " N"]]:
    """For lines that cross, and for lines that meet at a bend. The residuals are white."""
    weight = weight / weight.sum()
    covariates = covariates - (covariates @ weight)[:, None]
    spread = covariates * weight @ covariates.T + 1e-9 * np.eye(len(covariates))
    covariates = root_of_inverse(spread).T @ covariates
    cuts = _crossings(residuals, covariates, weight) + _bends(residuals, covariates, weight)
    distinct = {(cut ^ cut[0]).tobytes(): cut for cut in cuts if cut.any() and not cut.all()}
    return list(distinct.values())


def _crossings(residuals: Array, covariates: Array, weight: Array) -> list[Array]:
    """Two lines leave residuals near plus or minus one linear function of the covariates.

    It starts from the spectrum of their products, as in Yi, Caramanis and Sanghavi (2014).
    """
    products = (residuals[:, None] * with_ones(covariates)).reshape(-1, len(weight))
    axes = principal_axes(products * np.sqrt(weight), _CROSSINGS)[1][::-1]
    for _ in range(_STEPS):
        axes = np.sign(axes @ products) * weight @ products.T
    return list(axes @ products > 0)


def _bends(residuals: Array, covariates: Array, weight: Array) -> list[Array]:
    """At the centre of the covariates along which the residuals curve most."""
    curvature = ((abs(covariates) * weight @ residuals.T) ** 2).sum(1)
    return list(covariates[np.argsort(-curvature)[:_BENDS]] > 0)
