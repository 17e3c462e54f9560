"""The matrix arithmetic of the rows' densities, in forms that XLA runs quickly.

The cross-check compares these densities with the closed form, so none of this is shared with it.
"""

import jax
import jax.numpy as jnp
import numpy as np

from vgmm_numpyro.support.arrays import Array

_FEW_COLUMNS = 4
_FEWEST_EXPANDED, _MOST_PAIRS = 20_000, 2**26
_EXPANSION_ERROR = 1e-9


def squared_distances(x: Array, mean: Array, precision: Array) -> Array:
    """Mahalanobis', for arguments that broadcast."""
    shared = mean.ndim == 2 and precision.ndim == 3 and x.ndim == 3 and x.shape[1] == 1
    if not (
        shared and len(x) * mean.size >= _FEWEST_EXPANDED and x.size * x.shape[2] < _MOST_PAIRS
    ):
        return _by_offsets(x, mean, precision)
    origin = x.mean(0)
    x, mean = x - origin, mean - origin
    cancelled = (precision.diagonal(0, 1, 2) * mean**2).sum(-1).max()
    accurate = np.finfo(x.dtype).eps * cancelled < _EXPANSION_ERROR
    return jax.lax.cond(
        accurate, *map(jax.checkpoint, (_by_pairs, _by_offsets)), x, mean, precision
    )


def _by_offsets(x: Array, mean: Array, precision: Array) -> Array:
    offset = x - mean
    if (columns := offset.shape[-1]) > _FEW_COLUMNS:
        return (jnp.einsum("...ab,...b->...a", precision, offset) * offset).sum(-1)
    return (offset * sum(precision[..., j] * offset[..., j, None] for j in range(columns))).sum(-1)


def _by_pairs(x: Array, mean: Array, precision: Array) -> Array:
    """As one product with the pairs of columns. It is several times as fast, but loses digits."""
    (first, second), x = np.triu_indices(x.shape[-1]), x[:, 0]
    pull = (precision @ mean[..., None])[..., 0]
    curvature = precision[:, first, second] * np.where(first == second, 1, 2)
    terms = jnp.hstack([x[:, first] * x[:, second], x]) @ jnp.hstack([curvature, -2 * pull]).T
    return terms + (pull * mean).sum(-1)


def log_det(matrix: Array) -> Array:
    """LAPACK is slow to start on each of many small matrices, so those go pivot by pivot."""
    if matrix.shape[-1] > _FEW_COLUMNS:
        return 2 * jnp.log(jnp.linalg.cholesky(matrix).diagonal(0, -2, -1)).sum(-1)
    total: Array = 0.0
    while matrix.size:
        pivot, rest = matrix[..., :1, :1], matrix[..., 1:, 1:]
        total += jnp.log(pivot[..., 0, 0])
        matrix = rest - matrix[..., 1:, :1] * matrix[..., :1, 1:] / pivot
    return total


def eliminated(matrix: Array) -> tuple[Array, Array]:
    """The inverse and log determinant by Gauss-Jordan, which XLA fuses across matrices."""
    size = matrix.shape[-1]
    augmented = jnp.concatenate([matrix, jnp.broadcast_to(jnp.eye(size), matrix.shape)], -1)
    logs: Array = 0.0
    for j, is_pivot in enumerate(np.eye(size, dtype=bool)[..., None]):
        pivot = augmented[..., j, j]
        row = augmented[..., [j], :] / pivot[..., None, None]
        augmented = jnp.where(is_pivot, row, augmented - augmented[..., [j]] * row)
        logs += jnp.log(pivot)
    return augmented[..., size:], logs
