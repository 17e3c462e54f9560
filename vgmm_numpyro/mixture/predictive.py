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

    @staticmethod
    def of(prior: Belief, posterior: Belief) -> Predictive:
        shared, weights = posterior.components, posterior.weights.mean
        parts = shared.predictive()
        if isinstance(posterior.weights, GroupWeights):
            weights = np.concatenate([weights, prior.weights.mean])
        if prior.group_means and posterior.group_means:
            doubts = [
                means.variance(shared) for means in (posterior.group_means, prior.group_means)
            ]
            sharpness = (1 + 1 / shared.mean_precision[:, None]) / (1 + np.concatenate(doubts, 1))
            offset = np.pad(posterior.group_means.offset, ((0, 0), (0, 1), (0, 0)))
            parts = replace(parts, group_offset=offset, group_sharpness=sharpness)
        return Predictive(np.atleast_2d(weights).T, parts)

    def log_joint(
        self, x: Float[Array, "D N"], group: Array = None, gaps: Array = None
    ) -> Float[Array, "K N"]:
        """ln p(x, z = k)."""
        weights = self.weights if self.weights.shape[1] == 1 else self.weights[:, group]
        return np.log(weights + TINY) + self.parts.log_prob(x, group, gaps)

    def of_group(self, group: int) -> Predictive:
        weights = self.weights if self.weights.shape[1] == 1 else self.weights[:, [group]]
        return Predictive(weights, self.parts.of_group(group))

    def completed(
        self, x: Float[Array, "D N"], group: Array, gaps: Int[Array, "N M"], shares: Array
    ) -> tuple[Float[Array, "D N"], Float[Array, "D N"]]:
        """The mean and variance of each gap, given the components' (K, N) probabilities."""
        means, variances = self.parts.completed(x, group, gaps)
        mean = (shares[:, None] * means).sum(0)
        spreads = np.where(shares[:, None] > 0, variances + (means - mean) ** 2, 0)
        return mean, (shares[:, None] * spreads).sum(0)


def softmax(logits: Float[Array, "K N"]) -> Float[Array, "K N"]:
    shares = np.exp(logits - logits.max(0))
    return shares / shares.sum(0)


def log_sum_exp(logits: Float[Array, "K N"]) -> Float[Array, " N"]:
    top = logits.max(0)  # SciPy's logsumexp takes several times as long.
    return top + np.log(np.exp(logits - top).sum(0))
