"""A Gaussian whose covariance is a few factors plus a diagonal. No D x D matrix is formed."""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from vgmm_numpyro.data.table import Rows
from vgmm_numpyro.support import linalg
from vgmm_numpyro.support.arrays import Array, Float, namespace
from vgmm_numpyro.support.values import value

_MOST_ROUNDING = 1e-11  # in each column's term of a log density


class Factors(NamedTuple):
    """The distribution of each row's factors f, were it in each component."""

    log_density: Float[Array, "*batch K N"]
    """Of the row, with f and any gaps integrated out."""
    mean: Float[Array, "*batch K R+1 N"]
    """Of [1, f]."""
    root: Float[Array, "*batch K #N R R"]
    """The Cholesky factor of f's covariance, which only gaps make differ by row."""

    def covariance_with_ones(self) -> Float[Array, "*batch K #N R+1 R+1"]:
        return np.pad(self.root @ self.root.mT, [(0, 0)] * (self.root.ndim - 2) + [(1, 0)] * 2)


@value
class FactorNormal:
    """ln p(x, f) = peak - precision . (x - centre - loadings f)^2 / 2 - [1, f] penalty [1, f] / 2.

    The penalty holds f's standard normal prior, and any doubt about the centre and the loadings.
    """

    peak: Float[Array, "*batch K"]
    centre: Float[Array, "*batch K D"]
    loadings: Float[Array, "*batch K D R"]
    precision: Float[Array, "*batch K D"]
    """Of each column's own noise."""
    penalty: Float[Array, "*batch K R+1 R+1"]

    @classmethod
    def exactly(cls, centre: Array, loadings: Array, precision: Array) -> Any:
        """The density, with no doubt about its parameters."""
        peak, rank = np.log(precision / (2 * math.pi)).sum(-1) / 2, loadings.shape[-1]
        penalty = np.broadcast_to(standard_penalty(rank), (*peak.shape, rank + 1, rank + 1))
        return cls(peak, centre, loadings, precision, penalty)

    @cached_property
    def origin(self) -> Float[Array, "*batch K D"] | None:
        """What each component measures rows from. None saves the copies, where digits allow."""
        if namespace(self.centre) is not np:
            return self.centre
        cancelled = (self.precision * (np.abs(self.centre) + 1) ** 2).max()
        return None if linalg.EPS * cancelled < _MOST_ROUNDING else self.centre

    def design(self, origin: Array) -> Float[Array, "*batch K R+1 D"]:
        """What takes [1, f] to the mean of x - origin."""
        centre = self.centre if origin is None else self.centre - origin
        return namespace(centre).concatenate([centre[..., None, :], self.loadings.mT], axis=-2)

    @cached_property
    def _terms(self) -> tuple[Array, Array, Array]:
        design = self.design(self.origin)
        pull = design * self.precision[..., None, :]
        return design, pull, self.penalty + pull @ design.mT

    def offsets(self, x: Float[Array, "D N"], gaps: Float[Array, "D N"] | None) -> Array:
        """Rows less the origin. `gaps` is 1 where x has a gap, which holds 0 in both."""
        if self.origin is None:
            return x
        y = x - self.origin[..., None]
        return y if gaps is None else y * (1 - gaps)

    def factors(self, y: Array, squares: Array, gaps: Array, noise: Array) -> Factors:
        """Of rows with these `offsets` and their squares, averaged over their rounding noise."""
        xp, (design, pull, curvature) = namespace(y, self.centre), self._terms
        rounding, curvature = self.precision * noise, curvature[..., None, :, :]
        level = self.peak[..., None] - rounding.sum(-1, keepdims=True) / 2
        if gaps is not None:
            each = pull[..., :, None, :] * design[..., None, :, :]
            curvature = curvature - xp.moveaxis(linalg.stacked_product(each, gaps), -1, -3)
            level = level + (rounding - xp.log(self.precision / (2 * math.pi))) @ gaps / 2
        slope, root = product(pull, y), linalg.root_of_inverse(curvature[..., 1:, 1:])
        white = _each_times(root.mT, slope[..., 1:, :] - curvature[..., 0, 1:].mT)
        level = level + (linalg.log_det(root) - curvature[..., 0, 0]) / 2 + slope[..., 0, :]
        left = product(self.precision[..., None, :], squares)[..., 0, :] - (white * white).sum(-2)
        return Factors(level - left / 2, linalg.with_ones(_each_times(root, white)), root)

    def factors_of(self, rows: Rows) -> Factors:
        xp, x, gaps = namespace(rows.x), rows.x, None
        if rows.gaps is not None:
            x, gaps = xp.nan_to_num(x), xp.isnan(x).astype(x.dtype)
        y = self.offsets(x, gaps)
        return self.factors(y, y * y, gaps, 0 if rows.noise is None else rows.noise)

    def coefficients(self, origin: Array) -> tuple[Array, Array, Array]:
        """Those of ln p(x, f) on `CrossMoments.products`."""
        design = self.design(origin)
        pull = design * self.precision[..., None, :]
        of_factors = (self.penalty + pull @ design.mT) / -2
        of_factors[..., 0, 0] += self.peak
        return of_factors, pull, self.precision / -2


def standard_penalty(rank: int) -> Float[Array, "R+1 R+1"]:
    return np.diag(np.arange(rank + 1) > 0).astype(float)


def product(matrices: Float[Array, "*batch K A B"], rows: Array) -> Array:
    """With one matrix that the components share, or with one for each."""
    return linalg.stacked_product(matrices, rows) if rows.ndim == 2 else matrices @ rows


def _each_times(matrices: Float[Array, "... #N R R"], vectors: Float[Array, "... R N"]) -> Array:
    if matrices.shape[-3] == 1:
        return matrices[..., 0, :, :] @ vectors
    return (matrices @ vectors.mT[..., None])[..., 0].mT
