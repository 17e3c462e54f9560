"""Operations on stacks of matrices that the families share."""

from __future__ import annotations

import numpy as np
from jaxtyping import Float

from vgmm_numpyro.arrays import Array, namespace

TINY, EPS = float(np.finfo(np.float64).tiny), float(np.finfo(np.float64).eps)


def outer(vector: Float[Array, "... D"]) -> Float[Array, "... D D"]:
    return vector[..., :, None] * vector[..., None, :]


def diagonal(matrix: Float[Array, "... D D"]) -> Float[Array, "... D"]:
    return matrix.diagonal(0, -2, -1)


def log_det(root: Float[Array, "... D D"]) -> Float[Array, "..."]:
    """ln|R R^T| for a triangular R."""
    return 2 * namespace(root).log(diagonal(root)).sum(-1)


def whitened_squares(
    x: Float[Array, "D N"], centre: Float[Array, "... D"], root: Float[Array, "... D D"]
) -> Float[Array, "... D N"]:
    """The squares of root^T (x - centre), with all the roots stacked into one product."""
    white = stacked_product(root.mT, x)
    white -= root.mT @ centre[..., None]
    white *= white
    return white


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


def safe_cholesky(matrix: Float[Array, "... D D"]) -> Float[Array, "... D D"]:
    """A far outlier can leave a sum of outer products singular to rounding. This allows for it."""
    xp, size = namespace(matrix), matrix.shape[-1]
    slack = 4 * size * xp.finfo(matrix.dtype).eps * xp.eye(size, dtype=matrix.dtype)
    return xp.linalg.cholesky(matrix * (1 + slack))


def rounding_floor(term: Float[Array, "... D D"]) -> Float[Array, "... D D"]:
    """What keeps a variance from rounding below zero, where a term of this size cancels."""
    return term * (4 * EPS * term.shape[-1] * np.eye(term.shape[-1]))


def inverse(matrix: Float[Array, "... D D"]) -> Float[Array, "... D D"]:
    """Invert a positive definite matrix, so that the result is positive definite too."""
    inverse_root = lower_inverse(safe_cholesky(matrix))
    return inverse_root.mT @ inverse_root
