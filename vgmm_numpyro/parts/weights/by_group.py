"""Weights that vary by group: each group's are Dirichlet(gamma * base).

gamma and base are learned as the rest of the prior is, by the evidence plus a weak hyperprior.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Self

import numpy as np
from scipy.special import digamma, gammaln, softmax

from vgmm_numpyro.data.table import Table
from vgmm_numpyro.data.units import Units
from vgmm_numpyro.parts import pooling
from vgmm_numpyro.parts.interfaces import Learning, Origin
from vgmm_numpyro.parts.prior import Prior
from vgmm_numpyro.parts.summary import Summary
from vgmm_numpyro.parts.weights.dirichlet import Dirichlet
from vgmm_numpyro.support.arrays import Array, Float, Int
from vgmm_numpyro.support.newton import uphill_step
from vgmm_numpyro.support.values import value


@value
class GroupWeights(Dirichlet):
    """A prior has G = 1, and broadcasts over the groups."""

    concentration: Float[Array, "*batch G K"]
    by_group = True

    @classmethod
    def fields(cls, prior: Prior) -> dict[str, Origin]:
        return super().fields(prior) | {"group_concentration": "learned", "group_base": "learned"}

    @classmethod
    def defaults(cls, prior: Prior, table: Table, units: Units) -> dict[str, Array]:
        alpha = np.array(1.0) if prior.concentration is None else prior.concentration
        return {"concentration": alpha, "group_concentration": pooling.FIRST, "group_base": alpha}

    @classmethod
    def from_prior(cls, prior: Prior) -> Self:
        return cls(prior.group_concentration * prior.group_base[None])

    def to_prior(self, learning: Learning) -> dict[str, Array]:
        given = learning.given.group_base
        base = self.mean[0] if given is None else given * np.ones(self.concentration.shape[-1])
        return {"group_base": base, "group_concentration": self.concentration.sum() / base.sum()}

    @property
    def log_normaliser(self) -> Float[Array, "*batch"]:
        return Dirichlet(self.concentration).log_normaliser.sum(-1)

    def updated(self, summary: Summary) -> Self:
        return type(self)(self.concentration + summary.group_count.mT)

    def kl(self, other: Self) -> Float[Array, "*batch"]:
        return Dirichlet(self.concentration).kl(Dirichlet(other.concentration)).sum(-1)

    def resized(self, initial: Self, summary: Summary, learning: Learning) -> Self:
        if "group_base" in learning.fields:
            shares = Dirichlet(summary.count + 1).mean[..., None, :]
        elif "group_concentration" in learning.fields:
            shares = initial.mean
        else:
            return initial
        return type(self)(self._gamma * shares)

    def reordered(self, order: Int[Array, "*batch K"], learning: Learning) -> Self:
        if "group_base" not in learning.fields:
            return self
        return type(self)(np.take_along_axis(self.concentration, order[..., None, :], -1))

    def improved(self, summary: Summary, posterior: Self, learning: Learning) -> Self:
        prior, alpha = self, self.concentration
        if "group_concentration" in learning.fields and not learning.tentative:
            limits = pooling.limits(self._gamma)
            prior = self._climbed(summary, learning, lambda step: alpha * np.exp(step), limits)
        return (
            prior._with_better_base(summary, learning) if "group_base" in learning.fields else prior
        )

    def log_hyperprior(self, summary: Summary, learning: Learning) -> Float[Array, "*batch"]:
        total, gamma = 0.0, self._gamma[..., 0]
        if "group_concentration" in learning.fields:
            total += pooling.log_hyperprior(gamma[..., 0])
        if "group_base" in learning.fields:
            # Laplace's integral over the base, which charges a component as a plain mixture does.
            sizes = summary.group_count.sum(-2)
            alpha_0, pseudo_counts = _hyperprior_of_base(learning, summary)
            rows = (sizes * (1 + gamma) / (sizes + gamma)).sum(-1) + alpha_0.sum()
            total += gammaln(alpha_0.sum()) - gammaln(alpha_0).sum()
            total = total + (pseudo_counts * np.log(self.mean[..., 0, :])).sum(-1)
            total -= (len(alpha_0) - 1) / 2 * np.log(rows / (2 * math.pi))
        return total

    @property
    def _gamma(self) -> Float[Array, "*batch 1 1"]:
        return self.concentration.sum(-1, keepdims=True)

    def _with_better_base(self, summary: Summary, learning: Learning) -> Self:
        """Step along the fixed-point update of a Dirichlet-multinomial (Minka, 2000)."""
        alpha, (_, pseudo_counts) = self.concentration, _hyperprior_of_base(learning, summary)
        pull = alpha * (digamma(alpha + summary.group_count.mT) - digamma(alpha))
        direction = np.log((pull.sum(-2, keepdims=True) + pseudo_counts) / alpha)

        def moved(step: Array) -> Array:
            return self._gamma * softmax(np.log(alpha) + step * direction, axis=-1)

        return self._climbed(summary, learning, moved, (0 * self._gamma, np.inf))

    def _climbed(
        self, summary: Summary, learning: Learning, moved: Callable[[Array], Array], limits: Array
    ) -> Self:
        """`moved` gives gamma * base after a step."""
        groups = summary.group_count.shape[-1]

        def objective(step: Array) -> Array:
            prior = GroupWeights(moved(step))
            evidence = prior.updated(summary).log_normaliser - groups * prior.log_normaliser
            return (evidence + prior.log_hyperprior(summary, learning))[..., None, None]

        return type(self)(moved(uphill_step(objective, limits, 10 * groups * self._gamma)))


def _hyperprior_of_base(learning: Learning, summary: Summary) -> tuple[Array, Array]:
    """alpha_0, and that less the half that Laplace's volume takes, but never 0."""
    alpha_0 = np.full(summary.count.shape[-1], learning.given.given().get("concentration", 1.0))
    return alpha_0, np.maximum(alpha_0 - 0.5, alpha_0 / 2)
