"""The widest few principal axes of some rows, in time that is linear in their cells."""

import numpy as np

from vgmm_numpyro.support.arrays import Array, Float

_EXACT_SIZE = 160  # Up to this, a whole eigendecomposition is quicker than iterating.
_SPARE_AXES, _ITERATIONS = 8, 3


def principal_axes(rooted: Float[Array, "D N"], count: int) -> tuple[Array, Float[Array, "A D"]]:
    """At most `count` eigenvalues and unit eigenvectors of rooted rooted^T, the largest first."""
    if min(rooted.shape) > max(_EXACT_SIZE, count + _SPARE_AXES):
        # Subspace iteration (Halko, Martinsson and Tropp, 2011), from a start that always repeats.
        basis = np.random.default_rng(0).standard_normal((rooted.shape[1], count + _SPARE_AXES))
        for _ in range(_ITERATIONS):
            basis = np.linalg.qr(((rooted @ basis).T @ rooted).T).Q
        rooted = rooted @ basis
    if len(rooted) <= rooted.shape[1]:
        values, axes = np.linalg.eigh(rooted @ rooted.T)
        return values[::-1][:count], axes.T[::-1][:count]
    values, mixes = np.linalg.eigh(rooted.T @ rooted)
    axes = mixes.T[::-1][:count] @ rooted.T
    return values[::-1][:count], axes / (np.linalg.norm(axes, axis=1, keepdims=True) + 1e-100)
