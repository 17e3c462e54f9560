"""The Dirichlet distribution over the weights."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from jaxtyping import Float

from vgmm_numpyro.arrays import Array, special
from vgmm_numpyro.values import value


@value
class Dirichlet:
    concentration: Float[Array, "*batch K"]

    @property
    def mean(self) -> Float[Array, "*batch K"]:
        return self.concentration / self.concentration.sum(-1, keepdims=True)

    @cached_property
    def expected_log(self) -> Float[Array, "*batch K"]:
        """E[ln pi_k], PRML 10.66."""
        digamma = special(self.concentration).digamma
        return digamma(self.concentration) - digamma(self.concentration.sum(-1, keepdims=True))

    @cached_property
    def log_normaliser(self) -> Float[Array, "*batch"]:
        gammaln = special(self.concentration).gammaln
        return gammaln(self.concentration).sum(-1) - gammaln(self.concentration.sum(-1))

    def updated(self, count: Float[Array, "*batch K"]) -> Dirichlet:
        """PRML 10.58."""
        return Dirichlet(self.concentration + count)

    def sample(self, rng: np.random.Generator) -> Float[Array, "*batch K"]:
        """One draw from each of the batch, through logarithms, since small alphas underflow."""
        alpha = self.concentration
        logs = np.log(rng.gamma(alpha + 1)) - rng.exponential(size=alpha.shape) / alpha
        return special(alpha).softmax(logs, axis=-1)

    def kl(self, other: Dirichlet) -> Float[Array, "*batch"]:
        gap = self.concentration - other.concentration
        return other.log_normaliser - self.log_normaliser + (gap * self.expected_log).sum(-1)
