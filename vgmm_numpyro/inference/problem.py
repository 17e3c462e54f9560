"""What is being maximised, and one step uphill. A leading batch axis steps several fits at once."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace

import numpy as np
from jaxtyping import Float

from vgmm_numpyro.archive import Arrays
from vgmm_numpyro.arrays import Array
from vgmm_numpyro.families.group_weights import GroupWeights
from vgmm_numpyro.inference.checkpoint import Checkpoint
from vgmm_numpyro.inference.learned_prior import Learning
from vgmm_numpyro.inference.ordering import best_order
from vgmm_numpyro.inference.progress import Tick
from vgmm_numpyro.inference.rows import Sweeping
from vgmm_numpyro.mixture.belief import Belief, Weights
from vgmm_numpyro.mixture.prior import Prior
from vgmm_numpyro.mixture.summary import Summary
from vgmm_numpyro.values import copies, reordered, restored, section, value

_SETTLING_STEPS = 3


@value
class State:
    prior: Belief
    basis: Summary
    """The summary that made `posterior`."""
    posterior: Belief
    summary: Summary
    """The rows as `posterior` assigns them, which the next update starts from."""
    elbo: Float[Array, "*batch"]
    score: Float[Array, "*batch"]
    """The ELBO plus the hyperprior and the terms in K. No step lowers it."""

    @property
    def size(self) -> int:
        return int(self.basis.count.shape[-1])

    @property
    def remaining_gain(self) -> float:
        """What the next update is sure to add: KL(q | q+)."""
        return float(self.posterior.kl(self.prior.updated(self.summary)))


def bound(
    rows: Sweeping, prior: Belief, posterior: Belief
) -> tuple[Summary, Float[Array, "*batch"]]:
    """The rows as `posterior` assigns them, and its ELBO."""
    summary, evidence = rows.sweep(posterior.log_rho())
    return summary, evidence - posterior.kl(prior)


@dataclass(frozen=True)
class Problem:
    rows: Sweeping
    prior: Prior
    """In scaled units. Learned fields hold their starting values."""
    learning: Learning
    relabel: bool
    tick: Tick
    component_cost: float = math.log(2)
    """Minus the log prior probability of one more component."""
    checkpoint: Checkpoint = field(default_factory=Checkpoint)
    _weights: dict[int, Weights] = field(default_factory=dict)

    def first_prior(self, size: int) -> Belief:
        prior = self.prior.sized(size)
        if "group_base" in self.learning.fields:
            prior = replace(prior, group_base=prior.group_base / prior.group_base.sum())
        return prior.belief()

    def step(self, prior: Belief, summary: Summary) -> State:
        """Update, and pass over the rows."""
        if self.relabel:
            prior, summary = self.in_best_order(prior, summary)
        return self.assessed(prior, prior.updated(summary), summary)

    def assessed(self, prior: Belief, posterior: Belief, basis: Summary | None = None) -> State:
        """The exact bound of any posterior. Without a `basis`, it gets the pass's summary."""
        summary, elbo = bound(self.rows, prior, posterior)
        size = summary.count.shape[-1]
        score = elbo + self.learning.log_hyperprior(prior, summary) + self._size_terms(size)
        self.tick(f"K = {size}")
        return State(prior, basis or summary, posterior, summary, elbo, score)

    def kept_prior(self, saved: Arrays) -> Belief:
        return restored(self.first_prior(np.size(self.prior.concentration)), saved, "prior")

    def resumed(self, saved: Arrays) -> State:
        """The state whose `prior` and `basis` a checkpoint kept."""
        prior, basis = self.kept_prior(saved), Summary(**section(saved, "basis"))
        return self.assessed(prior, prior.updated(basis), basis)

    def advanced(self, state: State, learn: bool = True) -> State:
        prior, summary = state.prior, state.summary
        if learn:
            prior = self.learning.improved(prior, summary, state.posterior)
            prior = self.learning.pooling.improved(prior, summary)
        return self.step(prior, summary)

    def settled(self, prior: Belief, summary: Summary) -> Belief:
        """Adapt the prior to new summaries, before a stale one can blur their components.

        They may only guess at their groups, so gamma and kappa wait for a pass.
        """
        return self.adapted(self._resized(prior, summary), summary)

    def adapted(self, prior: Belief, summary: Summary) -> Belief:
        """`settled`, for a prior that already has the summary's shape."""
        for _ in range(_SETTLING_STEPS):
            prior = self.learning.improved(prior, summary, prior.updated(summary))
            prior = self.learning.pooling.with_better_base(prior, summary)
        return prior

    def in_best_order(self, prior: Belief, summary: Summary) -> tuple[Belief, Summary]:
        follows = "group_base" in self.learning.fields  # A learned base moves with its components.
        order = best_order(summary, self._given_weights(summary.count.shape[-1]), follows)
        if order is None:
            return prior, summary
        if follows:
            alpha = np.take_along_axis(prior.weights.concentration, order[..., None, :], -1)
            prior = replace(prior, weights=GroupWeights(alpha))
        return prior, reordered(summary, order)

    def _resized(self, prior: Belief, summary: Summary) -> Belief:
        """One prior, made ready for the K of a summary or of a batch of them."""
        *batch, size = summary.count.shape
        weights = self._given_weights(size)
        if isinstance(weights, GroupWeights) and self.learning.fields & {
            "group_base",
            "group_concentration",
        }:
            weights = GroupWeights(prior.weights.concentration.sum() * weights.mean)
        prior = replace(prior, weights=weights)
        prior = copies(prior, batch[0]) if batch else prior
        if "group_base" not in self.learning.fields:
            return prior
        shares = (summary.count + 1) / (summary.count + 1).sum(-1, keepdims=True)
        return replace(
            prior, weights=GroupWeights(weights.concentration.sum() * shares[..., None, :])
        )

    def _given_weights(self, size: int) -> Weights:
        if size not in self._weights:
            self._weights[size] = self.prior.sized(size).weights()
        return self._weights[size]

    def _size_terms(self, size: int) -> float:
        """The prior on K, and the K! labellings of exchangeable components."""
        return self.prior.exchangeable * math.lgamma(size + 1) - size * self.component_cost
