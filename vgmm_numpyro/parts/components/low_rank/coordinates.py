"""Low-rank components' moments as one vector, for linear response.

Only the assignments are in doubt here. `LowRankDraws.with_doubt_of_factors` adds the factors'.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from typing import Any

import numpy as np

from vgmm_numpyro.data.table import Rows
from vgmm_numpyro.distributions.cross_moments import CrossMoments
from vgmm_numpyro.parts.components.low_rank.density import LowRankDensity, as_vector
from vgmm_numpyro.parts.draws import Chosen
from vgmm_numpyro.support.arrays import Array, Float
from vgmm_numpyro.support.linalg import outer


@dataclass(frozen=True)
class LowRankCoordinates:
    """`CrossMoments.products` about each centre, in deviations of the noise."""

    normal: LowRankDensity
    groups: int
    group_size = 1

    @property
    def size(self) -> int:
        return int(self._units.shape[-1])

    @cached_property
    def _units(self) -> Float[Array, "K A"]:
        variances, ones = 1 / self.normal.precision, np.ones_like(self.normal.penalty)
        return as_vector(ones, ones[..., :1] * np.sqrt(variances)[:, None], variances)

    def of_rows(
        self, rows: Rows, chosen: Chosen, draws: int, rng: np.random.Generator
    ) -> Iterator[Array]:
        (k, n), normal, factors = chosen, self.normal, self.normal.factors_of(rows)
        u, gap = factors.mean[k, :, n], np.isnan(rows.x.T[n])
        lines = (normal.loadings @ factors.mean[:, 1:])[k, :, n]
        y = np.where(gap, lines, rows.x.T[n] - normal.centre[k])
        covariance = factors.covariance_with_ones()
        uu = outer(u) + covariance[k, n % covariance.shape[1]]
        vectors = as_vector(uu, u[..., None] * y[:, None], y * y + gap / normal.precision[k])
        return repeat((vectors / self._units[k]).T, draws)

    def added(self, statistics: CrossMoments, sums: Array, group_sums: Array) -> CrossMoments:
        own = statistics.products(self.normal.centre)
        parts = np.split(sums * self._units, np.cumsum([each[0].size for each in own[:2]]), -1)
        uu, uy, yy = (a + b.reshape(-1, *a.shape) for a, b in zip(own, parts, strict=True))
        return CrossMoments.from_products(uu, uy, yy, self.normal.centre)

    def coefficients(self, posteriors: Any) -> tuple[Array, Array]:
        shared = as_vector(*posteriors.density().coefficients(self.normal.centre)) * self._units
        return shared, np.zeros((*shared.shape[:2], self.groups, 1))
