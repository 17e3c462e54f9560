"""What low-rank components predict: Gaussians, with the predictive's mean and variances."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from vgmm_numpyro.data.table import Rows
from vgmm_numpyro.distributions.factor_normal import FactorNormal
from vgmm_numpyro.support import linalg
from vgmm_numpyro.support.arrays import Array, Float, Int
from vgmm_numpyro.support.diagonal import Diagonal
from vgmm_numpyro.support.values import value


@value
class LowRankPredictive:
    mean: Float[Array, "K D"]
    loadings: Float[Array, "K D R"]
    noise: Float[Array, "K D"]
    """The variance that is each column's own."""
    shaped_by_group = False

    @property
    def covariance(self) -> Float[Array, "K D D"]:
        return self.loadings @ self.loadings.mT + Diagonal(self.noise)

    @property
    def variances(self) -> Float[Array, "K D"]:
        return linalg.row_squares(self.loadings) + self.noise

    @cached_property
    def _normal(self) -> FactorNormal:
        return FactorNormal.exactly(self.mean, self.loadings, 1 / self.noise)

    def log_prob(self, rows: Rows) -> Float[Array, "K N"]:
        return self._normal.factors_of(rows).log_density

    def completed(self, rows: Rows) -> tuple[Float[Array, "K D N"], Float[Array, "K D N"]]:
        """The mean and variance of each gap given its row's other cells."""
        (_, factors, root), gap = self._normal.factors_of(rows), np.isnan(rows.x)
        means = np.where(gap, self._normal.design(None).mT @ factors, rows.x)
        shared = np.einsum(
            "kda,knab,kdb->kdn", *(self.loadings, root @ root.mT, self.loadings), optimize=True
        )
        return means, gap * (shared + self.noise[..., None])

    def conditioned(self, row: Float[Array, " D"]) -> LowRankPredictive:
        """The distribution of the columns that are NaN in `row`, given the others."""
        free = np.flatnonzero(np.isnan(row))
        _, factors, root = self._normal.factors_of(Rows(row[:, None], gaps=free[None]))
        mean = (self._normal.design(None).mT @ factors)[..., 0]
        return LowRankPredictive(mean, self.loadings @ root[:, 0], self.noise).marginal(free)

    def marginal(self, columns: Int[Array, " C"]) -> LowRankPredictive:
        return LowRankPredictive(*(a[:, columns] for a in (self.mean, self.loadings, self.noise)))

    def of_group(self, group: int) -> LowRankPredictive:
        return self

    def sample(self, rng: np.random.Generator, counts: Int[Array, " K"]) -> Float[Array, "N D"]:
        """So many draws from each component in turn."""
        draws = rng.standard_normal((counts.sum(), self.mean.shape[-1]))
        for k, rows in enumerate(np.split(draws, counts.cumsum()[:-1])):
            factors = rng.standard_normal((len(rows), self.loadings.shape[-1]))
            rows[:] = self.mean[k] + factors @ self.loadings[k].T + rows * np.sqrt(self.noise[k])
        return draws
