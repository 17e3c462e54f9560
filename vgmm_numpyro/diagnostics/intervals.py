"""Credible intervals for the weights and means, without ArviZ."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from vgmm_numpyro.diagnostics.scaled import ScaledFit
from vgmm_numpyro.diagnostics.variational import variational_draws
from vgmm_numpyro.inference.linear_response import TooLarge
from vgmm_numpyro.support.arrays import Array, Float
from vgmm_numpyro.support.values import flattened

LEVEL = 0.9
_MOST_DRAWS, _FEWEST_DRAWS, _CELLS = 4000, 200, 2**24


@dataclass(frozen=True)
class Intervals:
    weights: Float[Array, "2 K"]
    means: Float[Array, "2 K D"]
    corrected: bool
    """Whether linear response widened them. It cannot for a very large fit."""


def intervals(scaled: ScaledFit) -> Intervals:
    summary, units, rng = scaled.summary, scaled.table.units, np.random.default_rng(0)
    each = sum(array.size for array in flattened(summary, "").values())
    count = int(np.clip(_CELLS // each, _FEWEST_DRAWS, _MOST_DRAWS))
    try:
        draws, corrected = variational_draws(scaled, count, "linear_response", rng), True
    except TooLarge:
        draws, corrected = variational_draws(scaled, count, "mean_field", rng), False
    weights = draws.weights[..., 0]
    if scaled.model.weights.by_group:
        weights = np.average(draws.weights, axis=-1, weights=summary.group_count.sum(0))
    ends = [(1 - LEVEL) / 2, (1 + LEVEL) / 2]
    means = units.outward(np.quantile(draws.components.mean, ends, axis=0))
    return Intervals(np.quantile(weights, ends, axis=0), means, corrected)
