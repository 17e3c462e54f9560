"""Where to cut one component's rows in two."""

from __future__ import annotations

import numpy as np

from vgmm_numpyro.support.arrays import Array, Bool, Float
from vgmm_numpyro.support.linalg import squared_lengths
from vgmm_numpyro.support.principal import principal_axes

_MOST_AXES, _MOST_COLUMNS = 16, 24
_STRAIGHT_CUTS = 3
_SPIKE = 8


def bisections(
    x: Float[Array, "D N"],
    weight: Float[Array, " N"],
    own_root: Float[Array, "D D"],
    typical_root: Float[Array, "D D"],
    noise: Float[Array, " D"],
) -> list[Bool[Array, " N"]]:
    """Distinct cuts of weighted rows, best first. Each marks the rows on one side.

    The roots are Cholesky factors of the component's precision and of the prior's.
    """
    offsets = x - (x @ weight / weight.sum())[:, None]
    radius, rooted = squared_lengths(own_root.mT @ offsets), offsets * np.sqrt(weight)
    axes = np.concatenate(
        [
            principal_axes(rooted, _MOST_AXES)[1][::-1],
            principal_axes(typical_root.mT @ rooted, 3)[1][::-1] @ typical_root.mT,
        ]
    )
    # Towards the farthest row, and along the skew. Both find small clusters.
    outward = np.stack([offsets[:, radius.argmax()], offsets @ (weight * radius)])
    outward = outward @ own_root @ own_root.mT
    alone = _most_parted(offsets, weight)
    along = np.concatenate([axes @ offsets, offsets[alone], outward @ offsets])
    noises = np.concatenate([axes**2 @ noise, noise[alone], outward**2 @ noise])
    gains, thresholds = _thresholds(along, weight, noises)
    ranked = np.argsort(-gains.round(9), kind="stable")[: np.isfinite(gains).sum()]
    left = (along > thresholds[:, None])[ranked]
    cuts: list[np.ndarray] = []
    while len(left) and len(cuts) < _STRAIGHT_CUTS:
        cuts.append(left[0])
        left = left[_smaller_side(left != left[0], weight) > _smaller_side(left, weight) / 5]
    # A core and a halo suit heavy tails, which no straight cut does.
    halo = radius > 1.5 * (radius @ weight) / weight.sum()
    return [*cuts, halo] if halo.any() and not halo.all() else cuts


def _most_parted(offsets: Float[Array, "D N"], weight: Float[Array, " N"]) -> Array:
    """The columns worth cutting alone. Kurtosis less squared skew is least for two points."""
    if len(offsets) <= _MOST_COLUMNS:
        return slice(None)
    squares, weight = offsets * offsets, weight / weight.sum()
    with np.errstate(all="ignore"):  # A constant column gets NaN, which sorts last.
        squares /= (variances := squares @ weight)[:, None]
        skew = np.einsum("dn,dn,n->d", squares, offsets, weight) / np.sqrt(variances)
        excess = np.einsum("dn,dn,n->d", squares, squares, weight) - skew**2
    return np.sort(excess.round(6).argsort(kind="stable")[:_MOST_COLUMNS])


def spikes(x: Float[Array, "D N"], weight: Float[Array, " N"]) -> list[Bool[Array, " N"]]:
    """The copies of the most repeated row, if it is repeated far more than the others."""
    keys = np.cos(np.arange(len(x))) @ x  # Distinct rows all but surely differ.
    if weight.max() * ((np.diff(np.sort(keys)) < 1e-9).sum() + 1) < _SPIKE * weight.min():
        return []
    rows = np.unique(keys.round(9), return_inverse=True)[1]
    copies = np.bincount(rows, weight)
    return [rows == copies.argmax()] if copies.max() >= _SPIKE * np.median(copies) else []


def _thresholds(along: np.ndarray, weight: np.ndarray, noise: np.ndarray) -> tuple[Array, Array]:
    """For each direction, the log likelihood that two Gaussians gain over one at the best cut."""
    order = along.argsort(axis=1)
    values, mass = np.sort(along, axis=1), weight[order]
    sums = np.array([mass, moment := mass * values, moment * values])
    # Of the rows on the left of each cut, and of those on its right.
    sides = np.empty((2, *sums.shape))
    sums.cumsum(-1, out=sides[0])
    sums[..., ::-1].cumsum(-1, out=sides[1, ..., ::-1])
    total, (_, first, second) = weight.sum(), sides[0, ..., -1:]
    whole = np.maximum(second / total - (first / total) ** 2, 0) + noise[:, None] + 1e-100
    count, first, second = np.stack([sides[0, ..., :-1], sides[1, ..., 1:]], axis=1)
    scatter = np.maximum(second - first * first / count, 0) + count * noise[:, None]
    # Two rows' worth of the shared variance stops a few close rows from looking like a spike.
    scatter += (scatter[0] + scatter[1]) * (2 / total) + 2e-12 * whole
    each = count * np.log(count * count * (count + 2) / scatter)
    # Cuts that shave off a row or two lose the least from a single Gaussian, and teach nothing.
    gain = (each[0] + each[1] + total * np.log(whole / total**2)) / 2 + np.minimum(*count) / 4
    gain[values[:, 1:] - values[:, :-1] <= 1e-9 * np.sqrt(whole)] = -np.inf
    best, rows = gain.argmax(1), np.arange(len(along))
    return gain[rows, best] / total, (values[rows, best] + values[rows, best + 1]) / 2


def _smaller_side(cuts: Bool[Array, "C N"], weight: np.ndarray) -> np.ndarray:
    return np.minimum(cuts @ weight, ~cuts @ weight)
