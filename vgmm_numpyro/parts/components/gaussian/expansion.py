"""A quadratic form as one product with the pairs of columns, which all the components share."""

from __future__ import annotations

from functools import cache

import numpy as np

from vgmm_numpyro.support.arrays import Array, Float
from vgmm_numpyro.support.diagonal import Diagonal
from vgmm_numpyro.support.linalg import all_entries, row_squares

# The largest error in a logit, or relative error in a variance, that raw moments may cause.
ACCURACY = {"float64": 1e-10, "float32": 1e-3}


def pairs(rows: Float[Array, "... D+1 N"], diagonal: bool) -> Float[Array, "... P N"]:
    """For each y = [1, x]: y, and then the upper triangle of x x^T, or its diagonal."""
    first, second = _pair_indices(rows.shape[-2], diagonal)
    return rows[..., first, :] * rows[..., second, :]


def unpacked(sums: Float[Array, "... P"], columns: int) -> tuple[Array, Array]:
    """From the sums of `pairs` to those of [1, x] and of x x^T."""
    first, rest = sums[..., : columns + 1], sums[..., columns + 1 :]
    if rest.shape[-1] == columns:
        return first, Diagonal(rest)
    return first, rest.take(_places_of_pairs(columns), -1)


def coefficients(peak: Array, centre: Float[Array, "... D"], root: Array) -> Float[Array, "... P"]:
    """What `pairs` is multiplied by to give peak - |root^T (x - centre)|^2 / 2."""
    white = centre[..., None, :] @ root
    level, slope = peak[..., None] - np.vecdot(white, white) / 2, (white @ root.mT)[..., 0, :]
    if isinstance(root, Diagonal):
        return np.concatenate([level, slope, row_squares(root) / -2], axis=-1)
    places, factors = _terms_of_triangle(centre.shape[-1])
    curvature = all_entries(root @ root.mT).take(places, -1) * factors
    return np.concatenate([level, slope, curvature], axis=-1)


def error(root: Float[Array, "... D D"], reach: Float[Array, "... D"], dtype: str) -> float:
    """The worst rounding error of that, if each component's rows reach so far in each column."""
    return float(np.finfo(dtype).eps) * float((row_squares(root) * reach**2).sum(-1).max())


_triangle = cache(np.triu_indices)


@cache
def _terms_of_triangle(size: int) -> tuple[np.ndarray, np.ndarray]:
    """Its places among all the entries, and what each is multiplied by in -x^T A x / 2."""
    first, second = _triangle(size)
    return first * size + second, np.where(first == second, -0.5, -1)


@cache
def _pair_indices(size: int, diagonal: bool) -> tuple[np.ndarray, ...]:
    if not diagonal:
        return _triangle(size)
    return np.r_[np.zeros(size, int), 1:size], np.r_[:size, 1:size]


@cache
def _places_of_pairs(size: int) -> np.ndarray:
    """Each entry of a symmetric matrix, as a place in its upper triangle."""
    (first, second), place = _triangle(size), np.zeros((size, size), dtype=np.intp)
    place[first, second] = place[second, first] = np.arange(len(first))
    return place
