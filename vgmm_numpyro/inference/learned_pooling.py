"""Learn how much groups differ: gamma, base and kappa.

As for the rest of the prior, each climbs the summary's log evidence plus a weak hyperprior.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float
from scipy.special import digamma, gammaln, softmax

from vgmm_numpyro.arrays import Array
from vgmm_numpyro.families.group_weights import GroupWeights
from vgmm_numpyro.inference.newton import uphill_step
from vgmm_numpyro.mixture.belief import Belief
from vgmm_numpyro.mixture.summary import Summary

_WEAKEST, _STRONGEST = 1e-14, 1e8


@dataclass(frozen=True)
class Pooling:
    fields: frozenset[str]
    """The fields of the prior that are learned."""
    concentration: Array
    """alpha_0, the Dirichlet hyperprior on a learned base."""

    def improved(self, prior: Belief, summary: Summary) -> Belief:
        if "group_precision" in self.fields:
            prior = _with_better_precision(prior, summary)
        if "group_concentration" in self.fields:
            alpha = prior.weights.concentration
            limits = _limits(alpha.sum(-1, keepdims=True))
            prior = self._climbed(prior, summary, lambda step: alpha * np.exp(step), limits)
        return self.with_better_base(prior, summary)

    def with_better_base(self, prior: Belief, summary: Summary) -> Belief:
        """Step along the fixed-point update of a Dirichlet-multinomial (Minka, 2000)."""
        if "group_base" not in self.fields:
            return prior
        alpha = prior.weights.concentration
        pull = alpha * (digamma(alpha + summary.group_count.mT) - digamma(alpha))
        total = alpha.sum(-1, keepdims=True)
        direction = np.log((pull.sum(-2, keepdims=True) + self._pseudo_counts) / alpha)

        def moved(step: Array) -> Array:
            return total * softmax(np.log(alpha) + step * direction, axis=-1)

        return self._climbed(prior, summary, moved, (0 * total, np.inf))

    def log_hyperprior(self, prior: Belief, summary: Summary) -> Float[Array, "*batch"]:
        total = self._of_weights(prior.weights.concentration, summary)
        if prior.group_means is not None and "group_precision" in self.fields:
            total += _even_in_share(prior.group_means.precision[..., 0, 0])
        return total

    @property
    def _pseudo_counts(self) -> Array:
        """alpha_0, less the half that Laplace's volume takes, but never so few that base hits 0."""
        return np.maximum(self.concentration - 0.5, self.concentration / 2)

    def _of_weights(self, alpha: Float[Array, "*batch 1 K"], summary: Summary) -> Array:
        total = 0.0
        if "group_concentration" in self.fields:
            total += _even_in_share(alpha.sum((-2, -1)))
        if "group_base" in self.fields:
            # Laplace's integral over the base, which charges a component as a plain mixture does.
            gamma, sizes = alpha.sum(-1), summary.group_count.sum(-2)
            alpha_0 = np.full(alpha.shape[-1], self.concentration)
            rows = (sizes * (1 + gamma) / (sizes + gamma)).sum(-1) + alpha_0.sum()
            total += gammaln(alpha_0.sum()) - gammaln(alpha_0).sum()
            total = total + (self._pseudo_counts * np.log(alpha[..., 0, :] / gamma)).sum(-1)
            total -= (len(alpha_0) - 1) / 2 * np.log(rows / (2 * math.pi))
        return total

    def _climbed(
        self,
        prior: Belief,
        summary: Summary,
        moved: Callable[[Array], Array],
        limits: tuple[Array, Array],
    ) -> Belief:
        """`moved` gives gamma * base after a step."""
        groups = summary.group_count.shape[-1]

        def objective(step: Array) -> Array:
            weights = GroupWeights(moved(step))
            evidence = weights.updated(summary.group_count).log_normaliser
            evidence -= groups * weights.log_normaliser
            return (evidence + self._of_weights(weights.concentration, summary))[..., None, None]

        cancelled = 10 * groups * prior.weights.concentration.sum(-1, keepdims=True)
        return replace(
            prior, weights=GroupWeights(moved(uphill_step(objective, *limits, cancelled)))
        )


def _with_better_precision(prior: Belief, summary: Summary) -> Belief:
    means, columns = prior.group_means, prior.components.columns
    assert means is not None

    def moved(step: Array) -> Belief:
        return replace(prior, group_means=replace(means, precision=means.precision * np.exp(step)))

    def objective(step: Array) -> Array:
        kappa = means.precision * np.exp(step)
        evidence = prior.components.log_evidence(moved(step).moments(summary))
        evidence -= columns / 2 * np.log1p(summary.group_count / kappa).sum((-2, -1))
        return evidence[..., None, None] + _even_in_share(kappa)

    cancelled = 100 * columns * prior.components.dof[..., None]
    return moved(uphill_step(objective, *_limits(means.precision), cancelled))


def _limits(strength: Array) -> tuple[Array, Array]:
    return np.log(_WEAKEST / strength), np.log(_STRONGEST / strength)


def _even_in_share(strength: Array) -> Array:
    """The log density of ln(strength), if the groups' share of the variance is uniform."""
    return np.log(strength) - 2 * np.log1p(strength)
