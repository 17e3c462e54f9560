"""The best origin and axes for each component's factors.

Moving the factors, and the loadings the opposite way, leaves the likelihood as it is. Coordinate
ascent takes thousands of steps along that ridge, so it is climbed in closed form (Luttinen and
Ilin, 2010).
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from vgmm_numpyro.distributions.cross_moments import CrossMoments
from vgmm_numpyro.support import linalg
from vgmm_numpyro.support.arrays import Array

if TYPE_CHECKING:
    from vgmm_numpyro.parts.components.low_rank.components import LowRankComponents

OFF = 1e12
"""The precision of the loadings of a factor that is switched off."""
_DUST = 1e-9  # in rows


def rotated(
    prior: LowRankComponents, posterior: LowRankComponents, rows: CrossMoments, learned: bool
) -> tuple[Array, CrossMoments]:
    """The loadings' precisions, which move too if they are `learned`, and the moments."""
    count, columns = rows.weight[..., None] + _DUST, prior.columns
    identity, slopes = np.eye(prior.max_rank), posterior.slopes
    squares = slopes.expected_squares(prior.slopes, posterior, 0 * posterior.mean)

    beta, away = prior.mean_precision[..., None], posterior.mean - prior.mean
    with_mean = np.vecmat(away * posterior.noise_precision, slopes.mean)
    with_mean -= columns * slopes.lean / posterior.mean_precision[..., None]
    stiffness = linalg.safe_cholesky(count[..., None] * identity + beta[..., None] * squares)
    shift = linalg.solved(stiffness, (beta * with_mean - count * rows.u_mean)[..., None])[..., 0]

    second = (rows.u_scatter + _DUST * identity) / count[..., None]
    root = linalg.safe_cholesky(second + linalg.outer(rows.u_mean + shift))
    sizes, axes = np.linalg.eigh(root.mT @ squares @ root)
    sizes, axes = np.maximum(sizes[..., ::-1], columns / OFF / 1e3), axes[..., ::-1]
    precisions = np.minimum(columns / sizes, OFF) if learned else prior.factor_precision
    # The strongest factor takes the loosest prior.
    places = precisions.argsort(-1, kind="stable").argsort(-1)
    sizes, axes = (
        np.take_along_axis(sizes, places, -1),
        np.take_along_axis(axes.mT, places[..., None], -2),
    )
    stretch = _positive_root(count, columns - count, precisions * sizes) ** 0.5
    return precisions, rows.transformed(
        stretch[..., None] * axes @ linalg.lower_inverse(root), shift
    )


def _positive_root(a: Array, b: Array, c: Array) -> Array:
    """Of a t^2 + b t = c, by whichever formula does not cancel."""
    total = np.abs(b) + np.sqrt(b * b + 4 * a * c)
    return np.where(b > 0, 2 * c / total, total / (2 * a))
