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

_SETTLING_STEPS = 3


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

    def step(self, prior: GaussWishart, summary: Summary) -> State:
        """Update, and pass over the rows."""
        weights = self.weights(summary.count.shape[-1])
        if self.relabel:
            summary = in_best_order(summary, weights)
        return self.assessed(prior, Belief(weights, prior).updated(summary), summary.count)

    def assessed(self, prior: GaussWishart, posterior: Belief, counts: Array = None) -> State:
        """The exact bound of any posterior. Without `counts`, it gets those of the pass."""
        size = posterior.components.mean.shape[-2]
        summary, evidence = self.rows.sweep(posterior.log_rho())
        elbo = evidence - posterior.kl(Belief(self.weights(size), prior))
        score = elbo + self.learning.log_hyperprior(prior) + self._size_terms(size)
        self.tick(f"K = {size}")
        counts = summary.count if counts is None else counts
        return State(prior, posterior, counts, summary, elbo, score)

    def advanced(self, state: State, learn: bool = True) -> State:
        prior, last = state.prior, state.posterior.components
        return self.step(
            self.learning.improved(prior, state.summary, last) if learn else prior, state.summary
        )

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
        return self.prior.exchangeable * math.lgamma(size + 1) - size * self.component_cost
