"""Each group's own mean of a component, given that component's shared mean and precision."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from jaxtyping import Float

from vgmm_numpyro.arrays import Array, namespace
from vgmm_numpyro.families.gauss_wishart import GaussWishart, Moments
from vgmm_numpyro.families.linalg import TINY, lower_inverse, outer, rounding_floor
from vgmm_numpyro.families.quadratic import Quadratic
from vgmm_numpyro.values import value


@value
class GroupMeans:
    """mu_gk ~ N(mu_k + offset - own (mu_k - m_k), (precision Lambda_k)^-1), where m_k = E[mu_k].

    `own` is how far a group goes by its own rows, from 0 to 1. A prior has no offset, `own` of 0
    and a precision of kappa, and broadcasts from K = G = 1.
    """

    offset: Float[Array, "*batch K G D"]
    precision: Float[Array, "*batch K G"]
    own: Float[Array, "*batch K G"]

    def collapsed(
        self, whole: Moments, count: Float[Array, "*batch K G"], mean: Float[Array, "*batch K G D"]
    ) -> Moments:
        """What the rows say of mu_k and Lambda_k, with the groups' means integrated out."""
        own = count / (self.precision + count)
        worth = self.precision * own  # However large, a group counts as at most kappa rows.
        total, offsets = worth.sum(-1), mean - whole.mean[..., None, :]
        shift = (worth[..., None, :] @ offsets)[..., 0, :] / (total[..., None] + TINY)
        explained = (offsets * (count * own)[..., None]).mT @ offsets + total[
            ..., None, None
        ] * outer(shift)
        scatter = whole.scatter - explained + rounding_floor(explained)
        return Moments(whole.count, whole.mean + shift, scatter, total)

    def updated(self, count: Array, mean: Array, shared: GaussWishart) -> GroupMeans:
        own = count / (self.precision + count)
        offset = own[..., None] * (mean - shared.mean[..., None, :])
        return GroupMeans(offset, self.precision + count, own)

    def variance(self, shared: GaussWishart) -> Float[Array, "*batch K G"]:
        """The covariance of mu_gk given Lambda_k alone, as a multiple of Lambda_k^-1."""
        return 1 / self.precision + (1 - self.own) ** 2 / shared.mean_precision[..., None]

    def expected_log_likelihood(self, shared: GaussWishart) -> Quadratic:
        doubt = self.variance(shared) - 1 / shared.mean_precision[..., None]
        return replace(
            shared.expected_log_likelihood(),
            group_peak=-shared.columns / 2 * doubt,
            group_centre=self.offset,
        )

    def kl(self, other: GroupMeans, shared: GaussWishart, other_shared: GaussWishart) -> Array:
        """KL(self | other), averaged over `shared` and summed over groups and components."""
        xp, ratio = namespace(self.offset), other.precision / self.precision
        moved = other.own[..., None] * (shared.mean - other_shared.mean)[..., None, :]
        white = (self.offset - other.offset + moved) @ shared.precision_root
        leaning = other.precision * (self.own - other.own) ** 2 / shared.mean_precision[..., None]
        spread = shared.columns * (ratio - 1 - xp.log(ratio) + leaning)
        squares = xp.einsum("...d,...d->...", white, white)
        return (spread + other.precision * squares).sum((-2, -1)) / 2

    def offset_given(self, departure: Float[Array, "*batch K D"]) -> Float[Array, "*batch K G D"]:
        """E[mu_gk - mu_k] when mu_k is `departure` from m_k."""
        return self.offset - self.own[..., None] * departure[..., None, :]

    def sample(self, rng: np.random.Generator, departure: Array, root: Array) -> Array:
        """mu_gk - mu_k, given mu_k - m_k and the Cholesky factor of Lambda_k."""
        white = rng.standard_normal(self.offset.shape) / np.sqrt(self.precision)[..., None]
        return self.offset_given(departure) + white @ lower_inverse(root)
