"""Operations on stacks of matrices that the families share."""

from __future__ import annotations

from jaxtyping import Float

from vgmm_numpyro.arrays import Array, namespace


def outer(vector: Float[Array, "... D"]) -> Float[Array, "... D D"]:
    return vector[..., :, None] * vector[..., None, :]


def diagonal(matrix: Float[Array, "... D D"]) -> Float[Array, "... D"]:
    return matrix.diagonal(0, -2, -1)


def log_det(root: Float[Array, "... D D"]) -> Float[Array, "..."]:
    """ln|R R^T| for a triangular R."""
    return 2 * namespace(root).log(diagonal(root)).sum(-1)


def inverse(matrix: Float[Array, "... D D"]) -> Float[Array, "... D D"]:
    """Invert a positive definite matrix, so that the result is positive definite too."""
    xp = namespace(matrix)
    size = matrix.shape[-1]
    # A far outlier can leave a sum of outer products singular to rounding. This lifts the
    # diagonal by no more than that rounding.
    lifted = matrix * (1 + 4 * size * xp.finfo(matrix.dtype).eps * xp.eye(size))
    inverse_root = xp.linalg.inv(xp.linalg.cholesky(lifted))
    return inverse_root.mT @ inverse_root
