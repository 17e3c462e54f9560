"""Draws of low-rank components' parameters."""

from __future__ import annotations

from dataclasses import replace
from typing import Self

import numpy as np

from vgmm_numpyro.data.table import Rows
from vgmm_numpyro.data.units import Rescaling
from vgmm_numpyro.parts.components.gaussian.draws import GaussianDraws
from vgmm_numpyro.parts.components.low_rank.density import LowRankDensity
from vgmm_numpyro.support.arrays import Array, Float, Int
from vgmm_numpyro.support.linalg import row_squares
from vgmm_numpyro.support.values import value


@value
class LowRankDraws(GaussianDraws):
    """`root` is that of the noise's precision."""

    loadings: Float[Array, "S K D R"]

    def density(self) -> LowRankDensity:
        return LowRankDensity.exactly(self.mean, self.loadings, row_squares(self.root))

    def rows(self, labels: Int[Array, "S N"], like: Rows, rng: np.random.Generator) -> Array:
        rows = super().rows(labels, like, rng)
        factors = rng.standard_normal((*labels.shape, self.loadings.shape[-1]))
        for k in range(self.mean.shape[1]):
            rows += (factors * (labels == k)[..., None]) @ self.loadings[:, k].mT
        return rows

    def rescaled(self, change: Rescaling) -> Self:
        return replace(super().rescaled(change), loadings=self.loadings * change.factor[:, None])

    def variables(self) -> dict[str, Array]:
        precision = row_squares(self.root)
        return {
            "mean": self.mean,
            "loadings": self.loadings,
            "noise_precision": precision,
            "variance": row_squares(self.loadings) + 1 / precision,
        }

    def with_doubt_of_factors(self, count: Float[Array, " K"], rng: np.random.Generator) -> Self:
        """The factors of so many rows are white only to within their sampling error.

        Mean field takes them as known, which would leave a mean only the doubt of the noise.
        """
        rank = self.loadings.shape[-1]
        errors = rng.standard_normal((*self.mean.shape[:2], rank, rank + 1))
        errors /= np.sqrt(count + 1)[:, None, None]
        stretch = np.eye(rank) + (errors[..., 1:] + errors[..., 1:].mT) / 8**0.5
        mean = self.mean + np.matvec(self.loadings, errors[..., 0])
        return replace(self, mean=mean, loadings=self.loadings @ stretch)
