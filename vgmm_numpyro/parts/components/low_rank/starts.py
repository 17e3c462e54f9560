"""First guesses at a component's factors, from principal components."""

from __future__ import annotations

import numpy as np

from vgmm_numpyro.distributions.cross_moments import CrossMoments
from vgmm_numpyro.distributions.moments import Moments
from vgmm_numpyro.support import linalg
from vgmm_numpyro.support.arrays import Array, Float
from vgmm_numpyro.support.principal import principal_axes
from vgmm_numpyro.support.values import concatenate, extended, stack, take

_WORTH_KEEPING = 2.5129  # The constant of Nakajima and others' (2015) threshold.
_FEW_COLUMNS, _MOST_REFINEMENTS, _LEAST_NOISE = 64, 30, 1e-6


def of_rows(x: Array, shares: Float[Array, "K N"], noise: Array, rank: int) -> CrossMoments:
    """Of (D, N) rows with these weights, and this rounding noise."""

    def of_one(weights: Array) -> CrossMoments:
        own, weights = x[:, weights > 0], weights[weights > 0]
        moments = Moments.of(own, weights[None], True).with_noise(noise)
        own -= moments.mean.T
        own *= np.sqrt(weights)
        return _with_factors(take(moments, 0), np.nan_to_num(own, copy=False), rank)

    return stack([of_one(weights) for weights in shares])


def joined(first: CrossMoments, second: CrossMoments) -> CrossMoments:
    """Each pair's rows under one set of factors. Their own two sets have nothing in common."""
    both, rank = Moments.merged(first, second), first.u_mean.shape[-1]
    harmonic = first.weight * second.weight / (both.weight + linalg.TINY)
    spans = [_explained(first), _explained(second)]
    spans.append(((first.mean - second.mean) * np.sqrt(harmonic)[:, None])[..., None])
    rooted = np.concatenate(spans, axis=-1)
    return concatenate(
        [take(_with_factors(take(both, j), own, rank), None) for j, own in enumerate(rooted)]
    )


def _explained(rows: CrossMoments) -> Float[Array, "K D R"]:
    """A root of the scatter that the factors explain."""
    return rows.cross @ linalg.root_of_inverse(rows.u_scatter + 1e-9 * np.eye(rows.cross.shape[-1]))


def _with_factors(rows: Moments, rooted: Float[Array, "D M"], rank: int) -> CrossMoments:
    """As if white factors had made the scatter of `rooted`, as far as it stands out from noise."""
    count, columns = float(rows.weight), len(rooted)
    squares = linalg.diagonal(rows.scatter)
    widths, loadings = np.sqrt(squares + linalg.TINY), np.zeros((columns, rank))
    if (most := int(min(rank, columns - 1, count - 2, rooted.shape[1]))) > 0:
        # Among few columns and many rows, unequal noise would pass for factors.
        guess = (
            _principal_factors if columns <= min(_FEW_COLUMNS, count / 4) else _principal_components
        )
        found = guess(rooted / widths[:, None], count, most)
        loadings[:, : found.shape[1]] = found * widths[:, None] * count**0.5
    own = {"u_mean": np.zeros(rank), "u_scatter": count * np.eye(rank), "cross": loadings}
    return extended(rows, CrossMoments, **own)


def _edge(columns: int, count: float) -> float:
    """The least variance, as a multiple of the noise's, of a factor that earns its loadings."""
    aspect = (columns / count) ** 0.5
    return float((1 + _WORTH_KEEPING * aspect) * (1 + aspect / _WORTH_KEEPING))


def _principal_components(rooted: Float[Array, "D M"], count: float, most: int) -> Array:
    """Loadings on columns of unit variance, were their noise equal."""
    (variances, axes), columns = principal_axes(rooted, most), len(rooted)
    used = np.arange(1, most + 1)
    noise = (columns - variances.cumsum()) / ((columns - used) * (1 - used / count))
    kept = used[variances > _edge(columns, count) * noise].max(initial=0)
    strengths = np.maximum(variances[:kept] - noise[kept - 1] * columns / count, 0)
    return axes[:kept].T * np.sqrt(strengths)


def _principal_factors(rooted: Float[Array, "D M"], count: float, most: int) -> Array:
    """The same for unequal noise: one more factor at a time, while one stands out from the rest."""
    correlations, noise = rooted @ rooted.T, np.ones(len(rooted))
    np.fill_diagonal(correlations, 1)
    for kept in range(most + 1):
        for _ in range(_MOST_REFINEMENTS):
            variances, axes = np.linalg.eigh(linalg.stretched(correlations, noise**-0.5))
            strengths = np.maximum(variances[::-1][:kept] - 1, 0)
            loadings = axes[:, ::-1][:, :kept] * np.sqrt(noise[:, None] * strengths)
            noise, last = np.maximum(1 - linalg.row_squares(loadings), _LEAST_NOISE), noise
            if np.abs(noise / last - 1).max() < count**-0.5:
                break
        if variances[-1 - kept] <= _edge(len(rooted), count):
            break
    return loadings / np.maximum(np.sqrt(linalg.row_squares(loadings) + _LEAST_NOISE), 1)[:, None]


def views(z: Float[Array, "D N"], weights: Float[Array, " N"], count: int) -> list[Array]:
    """The rows' principal scores, and the squares that tell apart the planes which they lie in."""
    offsets = z - (z @ weights / weights.sum())[:, None]
    offsets /= np.sqrt(
        np.einsum("dn,dn,n->d", offsets, offsets, weights) / weights.sum() + linalg.TINY
    )[:, None]
    offsets *= np.sqrt(weights)
    scores = principal_axes(offsets, count)[1] @ offsets / np.sqrt(weights)
    directions = scores / np.sqrt(linalg.squared_lengths(scores) + linalg.TINY)
    pairs = linalg.all_entries(linalg.outer(directions.T)).T
    pairs -= (pairs @ weights / weights.sum())[:, None]
    return [scores, principal_axes(pairs * np.sqrt(weights), count)[1] @ pairs]
