"""Draws of Gaussian components' parameters."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Self

import numpy as np

from vgmm_numpyro.data.table import Rows
from vgmm_numpyro.data.units import Rescaling
from vgmm_numpyro.parts.components.gaussian.density import GaussianDensity
from vgmm_numpyro.parts.interfaces import Density
from vgmm_numpyro.support.arrays import Array, Float, Int
from vgmm_numpyro.support.diagonal import Diagonal, dense
from vgmm_numpyro.support.linalg import log_det, lower_inverse
from vgmm_numpyro.support.values import value

WIDEST_EXPORT = 64
"""The most columns at which diagonal covariances are exported as whole matrices."""


@value
class GaussianDraws:
    mean: Float[Array, "S K D"]
    root: Float[Array, "S K D D"]
    """The Cholesky factor of the precision."""
    group_offset: Float[Array, "S K G D"]

    def density(self) -> Density:
        peak = (log_det(self.root) - self.mean.shape[-1] * math.log(2 * math.pi)) / 2
        return GaussianDensity(peak, self.mean, self.root, None, self.group_offset, peak)

    def rows(self, labels: Int[Array, "S N"], like: Rows, rng: np.random.Generator) -> Array:
        rows, colourings = self.white_rows(labels, rng), lower_inverse(self.root)
        for draw, k in np.ndindex(self.mean.shape[:2]):
            own = labels[draw] == k
            rows[draw, own] = self.mean[draw, k] + rows[draw, own] @ colourings[draw][k]
        if self.group_offset is not None:
            rows += self.group_offset[np.arange(len(rows))[:, None], labels, like.group]
        return rows

    def white_rows(self, labels: Int[Array, "S N"], rng: np.random.Generator) -> Array:
        return rng.standard_normal((*labels.shape, self.mean.shape[-1]))

    def rescaled(self, change: Rescaling) -> Self:
        offset = None if self.group_offset is None else self.group_offset * change.factor
        root = self.root / change.factor[:, None]
        return replace(self, mean=change(self.mean), root=root, group_offset=offset)

    def variables(self) -> dict[str, Array]:
        colouring = lower_inverse(self.root)
        covariance, found = colouring.mT @ colouring, {"mean": self.mean}
        if isinstance(covariance, Diagonal) and self.mean.shape[-1] > WIDEST_EXPORT:
            found["variance"] = covariance.entries
        else:
            found |= {"covariance": dense(covariance), "precision": dense(self.root @ self.root.mT)}
        if self.group_offset is not None:
            found["group_mean"] = self.mean[:, None] + self.group_offset.swapaxes(1, 2)
        return found
