"""Finding ties, and the grids that rounding puts values on."""

from __future__ import annotations

import numpy as np

from vgmm_numpyro.support.arrays import Array, Float, Int

_FEWEST_LEVELS = 10  # A column with fewer distinct values may hold categories, however spaced.
_EVEN = 0.35  # The median |ln ratio| of successive gaps. For random values, it is ln 3.
# A grid with holes: most short gaps are whole steps, to within what printing rounds off.
_SHORT, _FEWEST_SHORT, _WHOLE_WITHIN, _SHARE_WHOLE = 6, 6, 0.1, 0.8


def row_keys(values: Float[Array, "N D"]) -> Array:
    """One item for each row, equal for equal rows. Gaps equal each other, and -0.0 equals 0.0."""
    whole = np.ascontiguousarray(np.where(np.isnan(values), np.inf, values + 0.0))
    return whole.view(f"V{whole.itemsize * whole.shape[1]}")[:, 0]


def ties_by_column(values: Float[Array, "N D"]) -> Int[Array, " D"]:
    """How many of each column's values repeat an earlier one."""
    return (np.diff(np.sort(values, axis=0), axis=0) == 0).sum(0)


def grid_cells(levels: Float[Array, " L"], values: Float[Array, " N"]) -> np.ndarray | None:
    """Where `values` lie on the grid that these sorted levels show, or None if they show none."""
    gaps = np.diff(levels)
    if len(levels) < 3:
        return np.unique(values, return_inverse=True)[1]
    if len(levels) < _FEWEST_LEVELS or np.median(np.abs(np.diff(np.log(gaps)))) < _EVEN:
        # Even spacing, though it may be in logarithms or the like. Beyond the ends, it goes on.
        far = np.ptp(values) / gaps[[0, -1]] + 1
        places = np.r_[-far[0], np.arange(len(levels)), len(gaps) + far[1]]
        ends = levels[[0, -1]] + far * gaps[[0, -1]] * [-1, 1]
        return np.asarray(np.interp(values, np.r_[ends[0], levels, ends[1]], places))
    steps = gaps / (step := np.sort(gaps)[len(gaps) // 10])
    whole = np.abs(steps - steps.round())[steps < _SHORT] < _WHOLE_WITHIN
    on_grid = len(whole) >= _FEWEST_SHORT and whole.mean() > _SHARE_WHOLE
    return (values - levels[0]) / step if on_grid else None
