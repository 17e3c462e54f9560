"""The posterior predictive, PRML 10.81."""

from __future__ import annotations

from typing import Any

import numpy as np

from vgmm_numpyro.data.table import Rows
from vgmm_numpyro.parts.model import Model
from vgmm_numpyro.support.arrays import Array, Float
from vgmm_numpyro.support.linalg import TINY
from vgmm_numpyro.support.values import value

NEW_GROUP = -1


@value
class Predictive:
    """With groups, the last one stands for any group that was not fitted."""

    weights: Float[Array, "K G"]
    """G is 1 unless they vary."""
    components: Any
    """They have `log_prob`, `sample`, `of_group` and `shaped_by_group`, as `StudentT` does."""

    @staticmethod
    def of(prior: Model, posterior: Model, missed: Float[Array, "K G D"] | None) -> Predictive:
        weights = posterior.weights.with_group_axis(posterior.weights.mean)
        if posterior.weights.by_group:
            weights = np.concatenate([weights, prior.weights.mean.T], axis=1)
        return Predictive(weights, posterior.components.predictive(prior.components, missed))

    def log_joint(self, rows: Rows) -> Float[Array, "K N"]:
        """ln p(x, z = k)."""
        return np.log(self._weights_in(rows.group) + TINY) + self.components.log_prob(rows)

    def sample(self, rng: np.random.Generator, count: int) -> tuple[Float[Array, "N D"], Array]:
        """Rows of a mixture without groups, and their components."""
        counts, order = rng.multinomial(count, self.weights[:, 0]), rng.permutation(count)
        labels = np.arange(len(counts)).repeat(counts)
        return self.components.sample(rng, counts).take(order, 0), labels[order]

    def of_group(self, group: int) -> Predictive:
        return Predictive(self._weights_in([group]), self.components.of_group(group))

    def completed(self, rows: Rows, shares: Float[Array, "K N"]) -> tuple[Array, Array]:
        """The (D, N) means and variances of the gaps, given the components' probabilities."""
        means, variances = self.components.completed(rows)
        mean = (shares[:, None] * means).sum(0)
        spreads = np.where(shares[:, None] > 0, variances + (means - mean) ** 2, 0)
        return mean, (shares[:, None] * spreads).sum(0)

    def _weights_in(self, group: Array) -> Array:
        return self.weights if self.weights.shape[1] == 1 else self.weights[:, group]
