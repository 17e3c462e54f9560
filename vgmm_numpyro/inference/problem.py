"""What is being maximised, and one step uphill. A leading batch axis steps several fits at once."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float

from vgmm_numpyro.arrays import Array
from vgmm_numpyro.families.gauss_wishart import GaussWishart
from vgmm_numpyro.inference.learned_prior import Learning
from vgmm_numpyro.inference.ordering import in_best_order
from vgmm_numpyro.inference.progress import Tick
from vgmm_numpyro.inference.rows import Rows
from vgmm_numpyro.mixture.belief import Belief, Weights
from vgmm_numpyro.mixture.prior import Prior
from vgmm_numpyro.mixture.summary import Summary
from vgmm_numpyro.values import value

_SETTLING_STEPS = 2


@value
class State:
    prior: GaussWishart
    posterior: Belief
    counts: Float[Array, "*batch K"]
    """The N_k that made `posterior`."""
    summary: Summary
    """The rows as `posterior` assigns them, which the next update starts from."""
    elbo: Float[Array, "*batch"]
    score: Float[Array, "*batch"]
    """The ELBO plus the hyperprior and the terms in K. No step lowers it."""

    @property
    def size(self) -> int:
        return int(self.counts.shape[-1])


@dataclass(frozen=True)
class Problem:
    rows: Rows
    prior: Prior
    """In scaled units. Learned fields hold their starting values."""
    learning: Learning
    relabel: bool
    tick: Tick
    component_cost: float = math.log(2)
    """Minus the log prior probability of one more component."""

    def weights(self, size: int) -> Weights:
        return replace(self.prior, concentration=np.full(size, self.prior.concentration)).weights()

    def step(self, prior: GaussWishart, summary: Summary, last: Belief | None = None) -> State:
        """Learn the prior, update, and pass over the rows. `last` is what made `summary`."""
        size = summary.count.shape[-1]
        weights = self.weights(size)
        prior = self.learning.improved(prior, summary, last.components if last else None)
        if self.relabel:
            summary = in_best_order(summary, weights)
        belief = Belief(weights, prior)
        posterior = belief.updated(summary)
        next_summary, evidence = self.rows.sweep(posterior.log_rho())
        elbo = evidence - posterior.kl(belief)
        score = elbo + self.learning.log_hyperprior(prior) + self._size_terms(size)
        self.tick(f"K = {size}")
        return State(prior, posterior, summary.count, next_summary, elbo, score)

    def advanced(self, state: State) -> State:
        return self.step(state.prior, state.summary, state.posterior)

    def settled(self, prior: GaussWishart, summary: Summary) -> GaussWishart:
        """Adapt the prior to a new summary, before a stale one can blur its components."""
        for _ in range(_SETTLING_STEPS):
            posterior = prior.updated(summary.count, summary.mean, summary.scatter)
            prior = self.learning.improved(prior, summary, posterior)
        return prior

    def remaining_gain(self, state: State) -> float:
        """What the next update is sure to add: KL(q | q+)."""
        prior = Belief(self.weights(state.size), state.prior)
        return float(state.posterior.kl(prior.updated(state.summary)))

    def _size_terms(self, size: int) -> float:
        """The prior on K, and the K! labellings of exchangeable components."""
        concentration = self.prior.concentration
        exchangeable = (
            self.prior.process == "dirichlet" and concentration.min() == concentration.max()
        )
        return exchangeable * math.lgamma(size + 1) - size * self.component_cost
