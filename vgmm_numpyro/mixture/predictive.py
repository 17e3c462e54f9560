"""The posterior predictive: a mixture of Student-t distributions, PRML 10.81."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from jaxtyping import Float, Int

from vgmm_numpyro.arrays import Array
from vgmm_numpyro.families.group_weights import GroupWeights
from vgmm_numpyro.families.linalg import TINY
from vgmm_numpyro.families.student_t import StudentT
from vgmm_numpyro.mixture.belief import Belief
from vgmm_numpyro.values import value

NEW_GROUP = -1


@value
class Predictive:
    """With groups, the last one stands for any group that was not fitted."""

    weights: Float[Array, "K G"]
    """G is 1 unless they vary."""
    parts: StudentT
    unseen: Float[Array, "K G D"] = None
    """What each group's gaps add to its doubt of each column, as `StudentT.widened` takes it."""

    @staticmethod
    def of(prior: Belief, posterior: Belief, missed: Float[Array, "K G D"]) -> Predictive:
        shared, weights = posterior.components, posterior.weights.mean
        parts, unseen = shared.predictive(), None
        if missed is not None:
            # The updates count a filled gap as a value. A mean is only as sure as the real ones.
            lost, own = missed, posterior.group_means
            if prior.group_means and own:
                left = np.maximum(own.precision[..., None] - missed, prior.group_means.precision)
                unseen = np.pad(1 / left - 1 / own.precision[..., None], ((0, 0), (0, 1), (0, 0)))
                lost = prior.group_means.precision**2 * unseen
            beta = shared.mean_precision[:, None]
            parts = parts.widened(
                1 / np.maximum(beta - lost.sum(1), prior.components.mean_precision) - 1 / beta
            )
        if isinstance(posterior.weights, GroupWeights):
            weights = np.concatenate([weights, prior.weights.mean])
        if prior.group_means and posterior.group_means:
            doubts = [
                means.variance(shared) for means in (posterior.group_means, prior.group_means)
            ]
            sharpness = (1 + 1 / shared.mean_precision[:, None]) / (1 + np.concatenate(doubts, 1))
            offset = np.pad(posterior.group_means.offset, ((0, 0), (0, 1), (0, 0)))
            parts = replace(parts, group_offset=offset, group_sharpness=sharpness)
        return Predictive(np.atleast_2d(weights).T, parts, unseen)

    def log_joint(
        self, x: Float[Array, "D N"], group: Array = None, gaps: Array = None
    ) -> Float[Array, "K N"]:
        """ln p(x, z = k)."""
        weights = self.weights if self.weights.shape[1] == 1 else self.weights[:, group]
        return np.log(weights + TINY) + self.parts.log_prob(x, group, gaps)

    def sample(self, rng: np.random.Generator, count: int) -> tuple[Float[Array, "N D"], Array]:
        """Rows of a mixture without groups, and their components."""
        counts, order = rng.multinomial(count, self.weights[:, 0]), rng.permutation(count)
        return self.parts.sample(rng, counts).take(order, 0), np.arange(len(counts)).repeat(counts)[
            order
        ]

    def of_group(self, group: int) -> Predictive:
        weights = self.weights if self.weights.shape[1] == 1 else self.weights[:, [group]]
        parts = self.parts.of_group(group)
        if self.unseen is not None:
            parts = parts.widened(
                self.unseen[:, group] * self.parts.group_sharpness[:, group, None]
            )
        return Predictive(weights, parts)

    def completed(
        self, x: Float[Array, "D N"], group: Array, gaps: Int[Array, "N M"], shares: Array
    ) -> tuple[Float[Array, "D N"], Float[Array, "D N"]]:
        """The mean and variance of each gap, given the components' (K, N) probabilities."""
        means, variances = self.parts.completed(x, group, gaps)
        mean = (shares[:, None] * means).sum(0)
        spreads = np.where(shares[:, None] > 0, variances + (means - mean) ** 2, 0)
        return mean, (shares[:, None] * spreads).sum(0)
