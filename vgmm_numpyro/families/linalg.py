"""Operations on stacks of matrices that the families share."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps

import numpy as np
from jaxtyping import Float

from vgmm_numpyro.arrays import Array, namespace
from vgmm_numpyro.threads import cores, in_threads

TINY, EPS = float(np.finfo(np.float64).tiny), float(np.finfo(np.float64).eps)
_WORTH_SHARING = 4e6


def outer(vector: Float[Array, "... D"]) -> Float[Array, "... D D"]:
    return vector[..., :, None] * vector[..., None, :]


def diagonal(matrix: Float[Array, "... D D"]) -> Float[Array, "... D"]:
    return matrix.diagonal(0, -2, -1)


def log_det(root: Float[Array, "... D D"]) -> Float[Array, "..."]:
    """ln|R R^T| for a triangular R."""
    return 2 * namespace(root).log(diagonal(root)).sum(-1)


def with_ones(rows: Float[Array, "... D N"]) -> Float[Array, "... D+1 N"]:
    """[1, x] for each row."""
    xp = namespace(rows)
    return xp.concatenate([xp.ones_like(rows[..., :1, :]), rows], axis=-2)


def whitened(
    x: Float[Array, "D N"], centre: Float[Array, "... D"], root: Float[Array, "... D D"]
) -> Float[Array, "... D N"]:
    """root^T (x - centre), with all the roots and centres stacked into one product."""
    xp = namespace(x, root)
    lifted = xp.concatenate([-root.mT @ centre[..., None], root.mT], axis=-1)
    return stacked_product(lifted, with_ones(x))


def squared_lengths(white: Float[Array, "... D N"]) -> Float[Array, "... N"]:
    return namespace(white).einsum("...dn,...dn->...n", white, white)


def across_cores(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """Share a large NumPy stack among the cores. LAPACK takes its matrices one by one."""

    @wraps(function)
    def shared(stack: Array) -> Array:
        work = stack.size * stack.shape[-1]
        if (
            work < _WORTH_SHARING
            or stack.size == stack.shape[-1] ** 2
            or namespace(stack) is not np
        ):
            return function(stack)
        flat = stack.reshape(-1, *stack.shape[-2:])
        parts = np.array_split(flat, min(cores(), len(flat)))
        return np.concatenate(list(in_threads(function, parts))).reshape(stack.shape)

    return shared


def stacked_product(stack: Float[Array, "... A"], matrix: Float[Array, "A B"]) -> Array:
    """`stack @ matrix` as one large product, where `@` would make many small ones."""
    return (stack.reshape(-1, stack.shape[-1]) @ matrix).reshape(*stack.shape[:-1], -1)


def lower_inverse(root: Float[Array, "... D D"]) -> Float[Array, "... D D"]:
    """Invert a lower triangle by halves, in a fraction of the time of a general inverse."""
    xp, half = namespace(root), root.shape[-1] // 2
    if half < 6:
        return xp.linalg.inv(root.mT).mT  # An upper triangle needs no pivots, so zeros stay exact.
    top, bottom = lower_inverse(root[..., :half, :half]), lower_inverse(root[..., half:, half:])
    corner = -bottom @ root[..., half:, :half] @ top
    return xp.block([[top, xp.zeros_like(corner.mT)], [corner, bottom]])


@across_cores
def safe_cholesky(matrix: Float[Array, "... D D"]) -> Float[Array, "... D D"]:
    """A far outlier can leave a sum of outer products singular to rounding. This allows for it."""
    return namespace(matrix).linalg.cholesky(_with_slack(matrix))


@across_cores
def root_of_inverse(matrix: Float[Array, "... D D"]) -> Float[Array, "... D D"]:
    """The Cholesky factor of the inverse. Reversing the columns saves a second factorisation."""
    return lower_inverse(safe_cholesky(matrix[..., ::-1, ::-1])).mT[..., ::-1, ::-1].copy()


def inverse_and_log_det(matrix: Float[Array, "... D D"]) -> tuple[Array, Float[Array, "..."]]:
    """Of many small positive definite matrices, by sweeping out one pivot at a time.

    JAX 0.10 can deadlock when two large batches go to LAPACK at once, so this uses none of it.
    """
    xp, size = namespace(matrix), matrix.shape[-1]
    swept, logs = _with_slack(matrix), 0
    for index, own in enumerate(np.eye(size, dtype=bool)):
        pivot, line = swept[..., index, index], xp.where(own, -1, swept[..., index, :])
        swept = xp.where(own | own[:, None], 0, swept) - outer(line) / pivot[..., None, None]
        logs += xp.log(pivot)
    return -swept, logs


def _with_slack(matrix: Float[Array, "... D D"]) -> Float[Array, "... D D"]:
    xp, size = namespace(matrix), matrix.shape[-1]
    return matrix * (1 + 4 * size * xp.finfo(matrix.dtype).eps * xp.eye(size, dtype=matrix.dtype))


def rounding_floor(term: Float[Array, "... D D"]) -> Float[Array, "... D D"]:
    """What keeps a variance from rounding below zero, where a term of this size cancels."""
    return term * (4 * EPS * term.shape[-1] * np.eye(term.shape[-1]))
