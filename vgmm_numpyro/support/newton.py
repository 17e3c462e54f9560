"""One step uphill in a number that has no closed-form optimum."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from vgmm_numpyro.support.arrays import Array

_PROBE, _SHORTEST_STEP, _LONGEST_STEP = 0.05, 1e-6, 1.5
_WIDE_PROBE = 0.6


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
    step *= np.abs(step) > _SHORTEST_STEP  # Rounding would decide whether a shorter one gains.
    here -= 1e-14 * (np.abs(here) + cancelled)  # Allow for rounding.
    for shrink in (0.25, 0.0):  # Back off once, and then stay put.
        fell = objective(step) < here
        if not fell.any():
            break
        step = np.where(fell, step * shrink, step)
    return step


def rough_step(objective: Callable[[Array], Array], limits: tuple[Array, Array]) -> Array:
    """The top of a parabola through three wide probes. It is not checked, so it may go downhill."""
    least, most = limits
    low, high = np.clip(least, -_WIDE_PROBE, -_SHORTEST_STEP), _WIDE_PROBE
    below, here, above = objective(np.array([low, 0 * low, 0 * low + high]))
    left, right = (below - here) / low, (above - here) / high
    curvature = 2 * (left - right) / (high - low)
    slope = right + curvature * high / 2
    step = slope / np.maximum(curvature, np.abs(slope) / (2 * _WIDE_PROBE) + 1e-9)
    return np.minimum(np.maximum(step, least), most)
