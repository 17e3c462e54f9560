"""A Dirichlet distribution over each group's weights."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from jaxtyping import Float

from vgmm_numpyro.arrays import Array
from vgmm_numpyro.families.dirichlet import Dirichlet
from vgmm_numpyro.values import value


@value
class GroupWeights:
    """A prior has G = 1, and broadcasts over the groups."""

    concentration: Float[Array, "*batch G K"]

    @cached_property
    def each(self) -> Dirichlet:
        return Dirichlet(self.concentration)

    @property
    def mean(self) -> Float[Array, "*batch G K"]:
        return self.each.mean

    @property
    def expected_log(self) -> Float[Array, "*batch G K"]:
        return self.each.expected_log

    @property
    def log_normaliser(self) -> Float[Array, "*batch"]:
        return self.each.log_normaliser.sum(-1)

    def updated(self, count: Float[Array, "*batch K G"]) -> GroupWeights:
        return GroupWeights(self.concentration + count.mT)

    def sample(self, rng: np.random.Generator) -> Float[Array, "*batch K G"]:
        return self.each.sample(rng).mT

    def kl(self, other: GroupWeights) -> Float[Array, "*batch"]:
        return self.each.kl(other.each).sum(-1)
