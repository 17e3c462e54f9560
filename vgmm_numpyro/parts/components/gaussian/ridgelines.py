"""Clusters: sets of components with no real dip in density between them.

The dip is measured along each pair's ridgeline (Ray and Lindsay, 2005), which holds every mode and
saddle of their density. docs/defaults.md gives the reasons for the rules.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit

from vgmm_numpyro.data.table import Rows
from vgmm_numpyro.distributions.student_t import StudentT
from vgmm_numpyro.parts.summary import active
from vgmm_numpyro.support.arrays import Array, Float
from vgmm_numpyro.support.linalg import left_singular, lower_inverse, nearest_pairs
from vgmm_numpyro.support.values import take

if TYPE_CHECKING:
    from vgmm_numpyro.parts.components.gaussian.components import GaussianComponents

_NEIGHBOURS = 6
_RIDGE = expit(np.linspace(-14, 14, 113))
# Depths of dips, as logarithms of the lower peak over the saddle.
_FLAT, _RIPPLE, _MOST_NOISE, _DEEPEST = 0.01, 0.25, 1.5, 4.0
_NOISE_PER_PARAMETER = 0.5
_ALIKE_WIDTHS = 0.3
_FARTHEST = 15  # standard deviations


def ridgeline_clusters(
    weights: Array, components: GaussianComponents, counts: Float[Array, " K"]
) -> tuple[Array, Array]:
    """The members, and their clusters, heaviest first. A halo over several is not a member."""
    alive = active(counts)
    parts, counts = take(components, alive), counts[alive]
    log_weights, predictive = np.log(weights[alive]), parts.new_row()
    depth = np.full((len(alive), len(alive)), np.inf)
    for pair in nearest_pairs(parts.separations(), _NEIGHBOURS).T:
        depth[pair, pair[::-1]] = _depth(take(predictive, pair), log_weights[pair])

    log_widths = -(parts.log_det_scale / parts.columns + np.log(parts.dof)) / 2
    # These have too few rows for a shape of their own. They join others, and are never joined.
    stragglers = counts < parts.columns + 2
    peaks = log_weights - parts.columns * log_widths
    peaks[stragglers] -= np.ptp(peaks) + 1
    allowed = _allowed_depth(depth, counts, log_widths, parts.columns)
    # The prior stretches a far outlier's component back to the centre, which fills in the dip.
    within_reach = _FARTHEST**2 + 3 * parts.columns >= parts.separations().T
    uphill = (depth <= allowed) & (peaks > peaks[:, None]) & within_reach
    # Each component joins one higher neighbour at most, so that a halo bridges no two clusters.
    summit, halo = np.arange(len(alive)), np.zeros(len(alive), bool)
    for k in np.argsort(-peaks):
        if len(higher := np.flatnonzero(uphill[k])):
            summit[k] = summit[higher[depth[k, higher].argmin()]]
            halo[k] = (summit[higher] != summit[k]).any()
    rank = np.argsort(-np.bincount(summit, counts).round(6), kind="stable").argsort()
    return alive[~halo], rank[summit[~halo]]


def _depth(pair: StudentT, log_weights: Float[Array, " 2"]) -> float:
    # Where the first component is white and the second has these axes, the ridgeline is explicit.
    colouring = lower_inverse(pair.root[0])
    axes, stretches = left_singular(colouring @ pair.root[1])
    gap = (pair.mean[1] - pair.mean[0]) @ pair.root[0] @ axes
    pull = _RIDGE[:, None] * stretches**2
    ridge = pair.mean[0] + (gap * pull / (1 - _RIDGE[:, None] + pull)) @ axes.mT @ colouring
    height = np.logaddexp(*(log_weights[:, None] + pair.log_prob(Rows(ridge.T))))
    rim = np.minimum(np.maximum.accumulate(height), np.maximum.accumulate(height[::-1])[::-1])
    return float((rim - height).max())


def _allowed_depth(depth: Array, counts: Array, log_widths: Array, columns: int) -> Array:
    """How deep a dip the fit may show between each component and a higher one of its cluster."""
    rows = counts[:, None]
    # Few rows to a parameter overstate the gap between like pieces of one cloud.
    alike = np.exp(-((np.subtract.outer(log_widths, log_widths) / _ALIKE_WIDTHS) ** 2))
    noise = _NOISE_PER_PARAMETER * columns * (columns + 3) / 2 / rows * alike
    # Three or more large Gaussians that tile a smooth slope leave ripples.
    ripples = (depth <= _RIPPLE).sum(1)
    tiled = np.maximum.outer(ripples, ripples) > 1
    ripple = _RIPPLE * tiled * np.clip(rows / 100 - 0.5, 0, 1)
    # A handful of rows cannot show a dip at all, unless they lie far off.
    handful = _DEEPEST * np.minimum((columns + 1) / rows, 1) ** 3
    return np.maximum(_FLAT + np.minimum(noise + ripple, _MOST_NOISE), handful)
