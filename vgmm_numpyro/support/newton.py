"""One step uphill in a number that has no closed-form optimum."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from vgmm_numpyro.support.arrays import Array

_PROBE, _SHORTEST_STEP, _LONGEST_STEP = 0.05, 1e-6, 1.5
_RETREATS = 3


def uphill_step(
    objective: Callable[[Array], Array], limits: tuple[Array, Array], cancelled: Array
) -> Array:
    """A checked Newton step from 0, for each of a batch, within these limits.

    `objective` allows one more leading axis. Terms of size `cancelled` cancel in it.
    """
    least, most = limits
    probes = _PROBE * np.array([-1, 0, 1]).reshape(3, *[1] * np.ndim(least))
    below, here, above = objective(probes)
    slope, curvature = (above - below) / (2 * _PROBE), (2 * here - above - below) / _PROBE**2
    step = slope / np.maximum(curvature, np.abs(slope) / _LONGEST_STEP + 1e-9)
    step = np.minimum(np.maximum(step, least), most)
    return checked_step(objective, step, cancelled, here)


def checked_step(
    objective: Callable[[Array], Array], step: Array, cancelled: Array, here: Array = None
) -> Array:
    """That step from 0 if it goes uphill, or else a part of it, or none."""
    step = step * (np.abs(step) > _SHORTEST_STEP)  # Rounding would decide whether it gains.
    here, there = objective(np.array([0 * step, step])) if here is None else (here, objective(step))
    here = here - 1e-14 * (np.abs(here) + cancelled)  # Allow for rounding.
    for _ in range(_RETREATS):
        if (there >= here).all():
            return step
        there = objective(step := np.where(there >= here, step, step / 4))
    return np.where(there >= here, step, 0)
