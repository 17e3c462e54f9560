"""Operations on stacks of matrices. Those marked `if_diagonal` keep a `Diagonal` as one."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import lru_cache, reduce, wraps
from itertools import pairwise

import numpy as np
from scipy.linalg.lapack import dtrtri

from vgmm_numpyro.support.arrays import Array, Float, namespace
from vgmm_numpyro.support.diagonal import Diagonal, if_diagonal
from vgmm_numpyro.support.threads import cores, in_threads

TINY, EPS = float(np.finfo(np.float64).tiny), float(np.finfo(np.float64).eps)
_WORTH_SHARING = 4e7
_BAND = 8


def outer(vector: Float[Array, "... D"]) -> Float[Array, "... D D"]:
    return vector[..., :, None] * vector[..., None, :]


def gram(a: Float[Array, "... D N"], b: Float[Array, "... D N"], diagonal_only: bool) -> Array:
    """a b^T, or its diagonal alone."""
    return Diagonal(namespace(a, b).vecdot(a, b)) if diagonal_only else a @ b.mT


@if_diagonal(lambda entries: entries)
def diagonal(matrix: Float[Array, "... D D"]) -> Float[Array, "... D"]:
    return matrix.diagonal(0, -2, -1)


@if_diagonal(lambda entries: entries * entries)
def row_squares(matrix: Float[Array, "... D D"]) -> Float[Array, "... D"]:
    """The diagonal of M M^T."""
    return namespace(matrix).vecdot(matrix, matrix)


@if_diagonal(lambda entries: entries)
def all_entries(matrix: Float[Array, "... D D"]) -> Float[Array, "... E"]:
    """The stored entries, in one axis."""
    return matrix.reshape(*matrix.shape[:-2], -1)


@if_diagonal(lambda entries, columns: Diagonal(entries[..., columns]))
def submatrix(matrix: Float[Array, "... D D"], columns: Array) -> Array:
    """The square of these columns, or one square for each set of columns."""
    return matrix[..., columns[..., :, None], columns[..., None, :]]


@if_diagonal(lambda entries, at: entries[..., at, None] * one_hot(at, entries.shape[-1]))
def rows_at(matrix: Float[Array, "... D D"], at: Array) -> Array:
    return matrix[..., at, :]


def one_hot(index: Array, size: int) -> Array:
    return index[..., None] == np.arange(size)


def stretched(matrix: Float[Array, "... D D"], factors: Float[Array, " D"]) -> Array:
    """With each row and each column times its factor."""
    return matrix * factors[:, None] * factors


@if_diagonal(lambda entries: entries)
def eigenvalues(matrix: Float[Array, "... D D"]) -> Float[Array, "... D"]:
    return np.linalg.eigvalsh(matrix)


def log_det(root: Float[Array, "... D D"]) -> Float[Array, "..."]:
    """ln|R R^T| for a triangular R."""
    entries = diagonal(root)
    return 2 * namespace(entries).log(entries).sum(-1)


def with_ones(rows: Float[Array, "... D N"]) -> Float[Array, "... D+1 N"]:
    """[1, x] for each row."""
    xp = namespace(rows)
    return xp.concatenate([xp.ones_like(rows[..., :1, :]), rows], axis=-2)


@if_diagonal(lambda entries, x, centre: entries[..., None] * (x - centre[..., None]))
def whitened(
    root: Float[Array, "... D D"], x: Float[Array, "D N"], centre: Float[Array, "... D"]
) -> Float[Array, "... D N"]:
    """root^T (x - centre), with all the roots and centres stacked into one product."""
    xp = namespace(x, root)
    lifted = xp.concatenate([-root.mT @ centre[..., None], root.mT], axis=-1)
    return stacked_product(lifted, with_ones(x))


def squared_distances(root: Array, x: Float[Array, "D N"], centre: Array) -> Float[Array, "... N"]:
    """`whitened`, squared and summed. Bands of the lower triangle skip most of its zeros."""
    if isinstance(root, Diagonal):
        white = x - centre[..., None]
        white *= white
        return (row_squares(root)[..., None, :] @ white)[..., 0, :]
    xp, band = namespace(x, root), _BAND * (1 + (len(x) > 4 * _BAND))
    lifted = xp.concatenate([root.mT, -root.mT @ centre[..., None]], axis=-1)
    y = xp.concatenate([x, xp.ones_like(x[:1])])
    starts = range(0, len(x) - band // 2, band) or [0]
    bands = (lifted[..., a:b, a:] for a, b in pairwise([*starts, len(x)]))
    each = (stacked_product(part, y[-part.shape[-1] :]) for part in bands)
    return reduce(operator.iadd, map(squared_lengths, each))


def squared_lengths(white: Float[Array, "... D N"]) -> Float[Array, "... N"]:
    return namespace(white).einsum("...dn,...dn->...n", white, white)


def across_cores(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """Share a large NumPy stack among the cores. LAPACK takes its matrices one by one."""

    @wraps(function)
    def shared(stack: Array) -> Array:
        work = stack.size * stack.shape[-1]
        alone = stack.size == stack.shape[-1] ** 2
        if work < _WORTH_SHARING or alone or namespace(stack) is not np:
            return function(stack)
        flat = stack.reshape(-1, *stack.shape[-2:])
        parts = np.array_split(flat, min(cores(), len(flat)))
        return np.concatenate(list(in_threads(function, parts))).reshape(stack.shape)

    return shared


def stacked_product(stack: Float[Array, "... A"], matrix: Float[Array, "A B"]) -> Array:
    """`stack @ matrix` as one large product, where `@` would make many small ones."""
    return (stack.reshape(-1, stack.shape[-1]) @ matrix).reshape(*stack.shape[:-1], -1)


@if_diagonal(lambda entries: Diagonal(1 / entries))
def lower_inverse(root: Float[Array, "... D D"]) -> Float[Array, "... D D"]:
    """Of lower triangles, in a fraction of the time of a general inverse."""
    if (xp := namespace(root)) is not np or root.shape[-1] < 4 or root.dtype != np.float64:
        return xp.linalg.inv(root.mT).mT  # An upper triangle needs no pivots, so zeros stay exact.
    inverse = root.copy()
    for each in inverse.reshape(-1, *root.shape[-2:]).mT:  # LAPACK sees them column by column.
        dtrtri(each, 0, 0, 1)  # In place, as upper triangles.
    return inverse


@if_diagonal(lambda entries: Diagonal(entries**0.5))
def cholesky(matrix: Float[Array, "... D D"]) -> Float[Array, "... D D"]:
    return namespace(matrix).linalg.cholesky(matrix)


@if_diagonal(lambda entries: Diagonal(entries**0.5))
@across_cores
def safe_cholesky(matrix: Float[Array, "... D D"]) -> Float[Array, "... D D"]:
    """A far outlier can leave a sum of outer products singular to rounding. This allows for it."""
    return namespace(matrix).linalg.cholesky(_with_slack(matrix))


@if_diagonal(lambda entries: Diagonal(entries**-0.5))
@across_cores
def root_of_inverse(matrix: Float[Array, "... D D"]) -> Float[Array, "... D D"]:
    """The Cholesky factor of the inverse. Reversing the columns saves a second factorisation."""
    return lower_inverse(safe_cholesky(matrix[..., ::-1, ::-1])).mT[..., ::-1, ::-1].copy()


def inverse_and_log_det(matrix: Float[Array, "... D D"]) -> tuple[Array, Float[Array, "..."]]:
    """Of many small positive definite matrices, by sweeping out one pivot at a time.

    LAPACK would take them one at a time.
    """
    xp, size = namespace(matrix), matrix.shape[-1]
    swept, logs = _with_slack(matrix), 0
    for index, own in enumerate(np.eye(size, dtype=bool)):
        pivot, line = swept[..., index, index], xp.where(own, -1, swept[..., index, :])
        swept = xp.where(own | own[:, None], 0, swept) - outer(line) / pivot[..., None, None]
        logs += xp.log(pivot)
    return -swept, logs


def solved(root: Float[Array, "... D D"], right: Float[Array, "... D M"]) -> Array:
    """(root root^T)^-1 right, for a lower triangular root."""
    inverse = lower_inverse(root)
    return inverse.mT @ (inverse @ right)


def free_triangle(root: Float[Array, "... D D"]) -> Float[Array, "... D D"]:
    """A Cholesky factor without limits: its diagonal's logarithms, and the rest relative to it."""
    widths = diagonal(root)
    lower = root / widths[..., None, :] * np.tri(root.shape[-1], k=-1)
    return lower + Diagonal(namespace(widths).log(widths))


def from_free_triangle(free: Float[Array, "... D D"]) -> Float[Array, "... D D"]:
    size = free.shape[-1]
    return (free * np.tri(size, k=-1) + np.eye(size)) @ Diagonal(
        namespace(free).exp(diagonal(free))
    )


def _with_slack(matrix: Float[Array, "... D D"]) -> Float[Array, "... D D"]:
    return matrix * _slack(matrix.shape[-1], matrix.dtype)


@lru_cache(maxsize=4)
def _slack(size: int, dtype: np.dtype) -> np.ndarray:
    return 1 + 4 * size * np.finfo(dtype).eps * np.eye(size, dtype=dtype)


def rounding_floor(term: Float[Array, "... D D"]) -> Float[Array, "... D D"]:
    """What keeps a variance from rounding below zero, where a term of this size cancels."""
    return Diagonal(diagonal(term) * (4 * EPS * term.shape[-1]))


def add_by_group(totals: Array, terms: Float[Array, "... U A"], group: Array) -> None:
    """Add each term to its group's total. `group` is in rising order."""
    firsts = np.flatnonzero(np.diff(group, prepend=-1))
    totals[..., group[firsts], :] += np.add.reduceat(terms, firsts, axis=-2, dtype=np.float64)


def sum_by_group(terms: Float[Array, "... N A"], group: Array, groups: int) -> Array:
    totals, order = np.zeros((*terms.shape[:-2], groups, terms.shape[-1])), group.argsort()
    add_by_group(totals, terms[..., order, :], group[order])
    return totals


def nearest_pairs(distances: Float[Array, "K K"], count: int) -> Array:
    """Each of K things with its `count` nearest, by the distance from either, as (2, pairs)."""
    distances = np.minimum(distances, distances.T)
    np.fill_diagonal(distances, np.inf)
    nearest = distances.argsort(axis=1)[:, : min(count, len(distances) - 1)]
    owners = np.arange(len(nearest)).repeat(nearest.shape[1])
    return np.unique(np.sort([owners, nearest.ravel()], axis=0), axis=1)
