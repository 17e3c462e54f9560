"""The weighted moments of each component's rows: the sufficient statistics of a Gaussian."""

from __future__ import annotations

from dataclasses import replace
from itertools import product
from typing import Self

import numpy as np

from vgmm_numpyro.data.units import Rescaling
from vgmm_numpyro.support.arrays import Array, Float, namespace
from vgmm_numpyro.support.diagonal import Diagonal
from vgmm_numpyro.support.linalg import TINY, diagonal, gram, rounding_floor, stretched
from vgmm_numpyro.support.values import value

_SUM_ERROR = 1e-13
_CELLS_IN_THE_CACHE = 2**16


@value
class Moments:
    """N_k, xbar_k and N_k S_k of PRML 10.51 to 10.53.

    Groups share their covariances, so each needs only its own weights and means.
    """

    weight: Float[Array, "*batch K"]
    mean: Float[Array, "*batch K D"]
    scatter: Float[Array, "*batch K D D"]
    group_weight: Float[Array, "*batch K G"] = None
    group_mean: Float[Array, "*batch K G D"] = None

    @staticmethod
    def from_sums(
        first: Array, second: Array, origin: Array, by_group: Array = None, noise: Array = 0.0
    ) -> Moments:
        """From the sums of [1, y] and y y^T, and each group's of [1, y], for y = x - origin_k.

        Each column has independent `noise` of this variance besides.
        """
        weight, offset = _weight_and_mean(first)
        scatter = second - _outer_like(second, offset) * weight[..., None, None]
        # Far fill values leave a scatter of rank one, which a long sum's error can make indefinite.
        floor = rounding_floor(second).entries + _SUM_ERROR * abs(diagonal(scatter))
        moments = Moments(
            weight, origin + offset, scatter + Diagonal(floor + weight[..., None] * noise)
        )
        return moments if by_group is None else moments.with_groups(by_group, origin + 0 * offset)

    @staticmethod
    def of(x: Float[Array, "D N"], shares: Float[Array, "K N"], diagonal_only: bool) -> Moments:
        """Of rows with these weights. A gap gets its component's mean and variance, as a start."""
        gaps = np.isnan(x)
        complete = not gaps.any()
        known = shares.sum(1, keepdims=True) if complete else shares @ ~gaps.T
        origin = shares @ (x if complete else np.where(gaps, 0, x)).T / (known + TINY)
        first, second = centred_sums(x.T, shares, shares > 0, origin, diagonal_only, not complete)
        moments = Moments.from_sums(first, second, origin)
        if complete:
            return moments
        variance = (diagonal(second) + 1) / (known + 1)
        return replace(moments, scatter=moments.scatter + Diagonal(shares @ gaps.T * variance))

    def with_groups(self, sums: Float[Array, "*batch K G D+1"], origin: Array) -> Self:
        weight, offset = _weight_and_mean(sums)
        return replace(self, group_weight=weight, group_mean=origin[..., None, :] + offset)

    def group_sums(self, origin: Float[Array, "*batch K D"]) -> Float[Array, "*batch K G D+1"]:
        """The inverse of `with_groups`."""
        weight = self.group_weight[..., None]
        return np.concatenate([weight, weight * (self.group_mean - origin[..., None, :])], axis=-1)

    def merged(self, other: Self) -> Self:
        weight, mean, share = _pooled(self.weight, self.mean, other.weight, other.mean)
        between = _outer_like(self.scatter, other.mean - self.mean)
        scatter = self.scatter + other.scatter + between * (self.weight * share)[..., None, None]
        both = replace(self, weight=weight, mean=mean, scatter=scatter)
        if self.group_weight is None:
            return both
        own = _pooled(self.group_weight, self.group_mean, other.group_weight, other.group_mean)
        return replace(both, group_weight=own[0], group_mean=own[1])

    def repeated(self, copies: float) -> Self:
        by_group = None if self.group_weight is None else self.group_weight * copies
        weight, scatter = self.weight * copies, self.scatter * copies
        return replace(self, weight=weight, scatter=scatter, group_weight=by_group)

    def rescaled(self, change: Rescaling) -> Self:
        by_group = None if self.group_mean is None else change(self.group_mean)
        scatter = stretched(self.scatter, change.factor)
        return replace(self, mean=change(self.mean), scatter=scatter, group_mean=by_group)

    def with_noise(self, variance: Float[Array, " D"]) -> Self:
        """Of the same rows with independent noise of this variance in each column."""
        return self.widened(self.weight[..., None] * variance)

    def widened(self, squares: Float[Array, "*batch K D"]) -> Self:
        """With these added to the diagonal of the scatter. Any further columns get nothing."""
        if further := self.mean.shape[-1] - squares.shape[-1]:
            squares = np.pad(squares, [(0, 0)] * (squares.ndim - 1) + [(0, further)])
        return replace(self, scatter=self.scatter + Diagonal(squares))

    @property
    def within_groups(self) -> Float[Array, "*batch K D D"]:
        """The scatter about each group's own mean."""
        if self.group_weight is None:
            return self.scatter
        offsets = self.group_mean - self.mean[..., None, :]
        return self.scatter - self.scatter_of(self.group_weight, offsets)

    def scatter_of(self, weight: Array, offsets: Float[Array, "*batch K G D"]) -> Array:
        """The scatter of these offsets, with these (K, G) weights."""
        diagonal_only = isinstance(self.scatter, Diagonal)
        return gram((offsets * weight[..., None]).mT, offsets.mT, diagonal_only)


def centred_sums(
    rows: Float[Array, "N D"],
    shares: Float[Array, "*batch K N"],
    counted: Array,
    origin: Array,
    diagonal_only: bool = False,
    has_gaps: bool = False,
) -> tuple[Array, Array]:
    """Of r [1, y] and r y y^T for y = x - origin_k, reading only the `counted` rows of each."""
    shape, columns = shares.shape[:-1], rows.shape[1]
    first = np.zeros((*shape, columns + 1))
    second = np.zeros((*shape, *[columns] * (1 if diagonal_only else 2)))
    centred, tile = np.any(origin), max(_CELLS_IN_THE_CACHE // max(columns, 1), 64)
    origin = np.broadcast_to(origin, (*shape, columns))
    for k in product(*map(range, shape)):
        (own,) = counted[k].nonzero()
        all_roots = np.sqrt(shares[k][own], dtype=np.float64)
        first[k][0] = all_roots @ all_roots
        for start in range(0, len(own), tile):
            y, roots = rows[own[start : start + tile]], all_roots[start : start + tile]
            if centred:
                y -= origin[k]
            y *= roots[:, None]
            if has_gaps:
                y[np.isnan(y)] = 0
            first[k][1:] += roots @ y
            second[k] += np.einsum("nd,nd->d", y, y) if diagonal_only else y.T @ y
    return first, Diagonal(second) if diagonal_only else second


def _outer_like(matrix: Array, vector: Array) -> Array:
    if isinstance(matrix, Diagonal):
        return Diagonal(vector * vector)
    return vector[..., :, None] * vector[..., None, :]


def _weight_and_mean(sums: Float[Array, "... D+1"]) -> tuple[Array, Array]:
    weight = sums[..., 0]
    return weight, sums[..., 1:] / namespace(weight).maximum(weight, TINY)[..., None]


def _pooled(weight: Array, mean: Array, other_weight: Array, other_mean: Array) -> Array:
    """The weight and mean of both, and the other's share."""
    total = weight + other_weight
    share = other_weight / np.maximum(total, TINY)
    return total, mean + share[..., None] * (other_mean - mean), share
