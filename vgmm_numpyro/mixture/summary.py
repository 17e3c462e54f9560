"""All that the updates need to know about the rows."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from jaxtyping import Float, Int

from vgmm_numpyro.arrays import Array, namespace
from vgmm_numpyro.families.gauss_wishart import Moments
from vgmm_numpyro.families.linalg import TINY, outer, rounding_floor
from vgmm_numpyro.families.quadratic import Quadratic
from vgmm_numpyro.values import value

HALF_A_ROW = 0.5  # A component with less is empty.


@value
class Summary:
    """N_k, xbar_k and N_k S_k of PRML 10.51 to 10.53, and -sum_n r_nk ln r_nk.

    Groups share their covariances, so each needs only its own counts and means.
    """

    count: Float[Array, "*batch K"]
    mean: Float[Array, "*batch K D"]
    scatter: Float[Array, "*batch K D D"]
    entropy: Float[Array, "*batch K"]
    group_count: Float[Array, "*batch K G"] = None
    group_mean: Float[Array, "*batch K G D"] = None

    @staticmethod
    def from_moments(
        moments: Float[Array, "*batch K D+1 D+1"],
        origin: Float[Array, "*batch K D"],
        entropy: Float[Array, "*batch K"],
        by_group: Float[Array, "*batch K G D+1"] = None,
    ) -> Summary:
        """From the sums of r_nk y y^T, and each group's of r_nk y, for y = [1, x - origin_k]."""
        count, offset = _count_and_mean(moments[..., 0, :])
        scatter = moments[..., 1:, 1:] - count[..., None, None] * outer(offset)
        scatter += rounding_floor(moments[..., 1:, 1:])
        summary = Summary(count, origin + offset, scatter, entropy)
        return (
            summary if by_group is None else summary.with_group_sums(by_group, origin + 0 * offset)
        )

    def with_group_sums(self, sums: Float[Array, "*batch K G D+1"], origin: Array) -> Summary:
        count, offset = _count_and_mean(sums)
        return replace(self, group_count=count, group_mean=origin[..., None, :] + offset)

    @property
    def moments(self) -> Moments:
        return Moments(self.count, self.mean, self.scatter, self.count)

    def group_sums(self, origin: Float[Array, "*batch K D"]) -> Float[Array, "*batch K G D+1"]:
        """The inverse of `with_group_sums`."""
        count = self.group_count[..., None]
        return np.concatenate([count, count * (self.group_mean - origin[..., None, :])], axis=-1)

    def merged(self, other: Summary) -> Summary:
        """The summary of both sets of rows."""
        count, mean, share = _pooled(self.count, self.mean, other.count, other.mean)
        between = (self.count * share)[..., None, None] * outer(other.mean - self.mean)
        groups = ()
        if self.group_count is not None:
            groups = _pooled(self.group_count, self.group_mean, other.group_count, other.group_mean)
        scatter = self.scatter + other.scatter + between
        return Summary(count, mean, scatter, self.entropy + other.entropy, *groups[:2])

    def blurred(self, variance: Float[Array, " D"]) -> Summary:
        """The summary of the same rows with independent noise of this variance in each column."""
        noise = self.count[..., None, None] * namespace(variance).diag(variance)
        return replace(self, scatter=self.scatter + noise)

    def scaled(self, copies: float) -> Summary:
        """The summary of so many copies of the rows."""
        sums = ["count", "scatter", "entropy"] + ["group_count"] * (self.group_count is not None)
        return replace(self, **{name: getattr(self, name) * copies for name in sums})

    def moved(self, place: Callable[[Array], Array], stretch: Float[Array, " D"]) -> Summary:
        """The summary of the rows at `place`, a map that stretches each column by so much."""
        by_group = None if self.group_mean is None else place(self.group_mean)
        scatter = self.scatter * outer(stretch)
        return replace(self, mean=place(self.mean), scatter=scatter, group_mean=by_group)

    def agreement(self, log_rho: Quadratic) -> Float[Array, "*batch K J"]:
        """The sum of component j's `log_rho` over the rows of this summary's component k."""
        shared = Quadratic(log_rho.peak, log_rho.centre, log_rho.root)
        flat = self.scatter.reshape(len(self.count), -1)
        total = self.count * shared(self.mean.T)
        total -= log_rho.precision.reshape(*log_rho.peak.shape, -1) @ flat.T / 2
        if self.group_count is not None:
            sums = self.group_sums(0 * self.mean)
            total += np.tensordot(log_rho.tilt(0, sums.shape[1]), sums, ([-2, -1], [1, 2]))
        return total.mT

    def among_groups(self, places: Int[Array, " G"], groups: int) -> Summary:
        """The same rows, with their groups at these places among more groups."""
        components, columns = self.mean.shape
        count, mean = np.zeros((components, groups)), np.zeros((components, groups, columns))
        count[:, places], mean[:, places] = self.group_count, self.group_mean
        return replace(self, group_count=count, group_mean=mean)


def active(count: Float[Array, " K"]) -> np.ndarray:
    """The components that hold at least half a row, or the largest if none does."""
    return np.flatnonzero(count >= min(HALF_A_ROW, count.max()))


def _count_and_mean(sums: Float[Array, "... D+1"]) -> tuple[Array, Array]:
    count = sums[..., 0]
    return count, sums[..., 1:] / namespace(count).maximum(count, TINY)[..., None]


def _pooled(count: Array, mean: Array, other_count: Array, other_mean: Array) -> Array:
    """The count and mean of both, and the other's share."""
    total = count + other_count
    share = other_count / namespace(total).maximum(total, TINY)
    return total, mean + share[..., None] * (other_mean - mean), share
