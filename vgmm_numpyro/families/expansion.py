"""A quadratic form as one product with the pairs of columns, which all the components share."""

from __future__ import annotations

from functools import cache

import numpy as np
from jaxtyping import Float

from vgmm_numpyro.arrays import Array

# The largest error in a logit, or relative error in a variance, that raw moments may cause.
ACCURACY = {"float64": 1e-10, "float32": 1e-3}


@cache
def pair_indices(size: int, diagonal: bool = False) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows and columns of a matrix's upper triangle, and each entry's place in that list.

    If `diagonal`, the list has only the first row and the diagonal.
    """
    first, second = np.triu_indices(size)
    if diagonal:
        kept = (first == 0) | (first == second)
        first, second = first[kept], second[kept]
    place = np.zeros((size, size), dtype=np.intp)
    place[first, second] = place[second, first] = np.arange(len(first))
    return first, second, place


def pairs(rows: Float[Array, "... D+1 N"], diagonal: bool = False) -> Float[Array, "... P N"]:
    """Those entries of y y^T, for each y = [1, x]."""
    first, second, _ = pair_indices(rows.shape[-2], diagonal)
    return rows[..., first, :] * rows[..., second, :]


def form(
    centre: Float[Array, "... D"], root: Float[Array, "... D D"]
) -> Float[Array, "... D+1 D+1"]:
    """F, where y^T F y = |root^T (x - centre)|^2."""
    lifted = np.concatenate([-centre[..., None, :] @ root, root], -2)
    return lifted @ lifted.mT


def coefficients(matrix: Float[Array, "... D+1 D+1"], diagonal: bool = False) -> Array:
    """What `pairs` is multiplied by to give y^T matrix y."""
    first, second, _ = pair_indices(matrix.shape[-1], diagonal)
    return matrix[..., first, second] * np.where(first == second, 1.0, 2.0)


def error(root: Float[Array, "... D D"], reach: Float[Array, "... D"], dtype: str) -> float:
    """The worst rounding error of that, if each component's rows reach so far in each column."""
    return float(np.finfo(dtype).eps) * float((np.vecdot(root, root) * reach**2).sum(-1).max())
