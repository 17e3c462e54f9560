"""Resolutions. A tied value is no more precise than the stretch that its rows would fill."""

from __future__ import annotations

import numpy as np

from vgmm_numpyro.data.table import Table
from vgmm_numpyro.data.ties.columns import SEVERAL_ROWS, Column, gather_evidence, tied_columns
from vgmm_numpyro.data.ties.grids import grid_cells
from vgmm_numpyro.support.arrays import Array, Bool, Float

_PILES_TO_A_GRID = 3
_LEVELS_TO_A_MODE = 10
_WIDEST = 2.5  # deviations, which is about what normal levels fill


def gather_resolution(
    table: Table, steps: Float[Array, " D"], fixed: Bool[Array, " D"] = None
) -> Float[Array, " D"]:
    """The rounding steps, widened where a column is tied all along at a coarser one.

    The `fixed` columns are known to hold one value for each subject, even if they lie on a grid.
    """
    resolution = steps.copy()
    for j, column in tied_columns(gather_evidence(table)):
        resolution[j] = np.maximum(steps[j], _width_of_ties(column, fixed is not None and fixed[j]))
    return resolution


def _width_of_ties(column: Column, is_fixed: bool) -> float:
    by_group = _is_constant_within_groups(column)
    lightest, usual = np.quantile(column.masses, [0.1, 0.5])
    by_batch = lightest > 1 and usual >= SEVERAL_ROWS  # As a site's altitude is.
    if by_group or (by_batch and (is_fixed or grid_cells(column.levels, column.levels) is None)):
        filled, modes = _filled(column.levels)
        # Where weights vary by group, sorting the groups costs nothing, so only a gap may do it.
        return 2 * float(np.ptp(column.levels)) if by_group and modes == 1 else filled / modes
    piles = column.piles()
    heaps = np.sort(piles.rooms[(piles.gaps < piles.rooms).all(0)])  # They lie amid finer values.
    return float(heaps[-_PILES_TO_A_GRID]) if len(heaps) >= _PILES_TO_A_GRID else 0.0


def _is_constant_within_groups(column: Column) -> bool:
    if column.group is None:
        return False
    groups, pairs = len(np.unique(column.group)), np.unique([column.group, column.level], axis=1)
    return len(column.group) >= 2 * groups and pairs.shape[1] == groups


def _filled(levels: Float[Array, " L"]) -> tuple[float, int]:
    """The stretch that they would fill at their usual spacing, and how many modes they form."""
    gaps = np.diff(levels)
    filled = len(levels) * float(np.median(gaps))
    starts = np.flatnonzero(gaps > filled / 4) + 1
    sizes = np.diff([0, *starts, len(levels)])
    return min(filled, _WIDEST * float(levels.std())), max(
        int((sizes >= _LEVELS_TO_A_MODE).sum()), 1
    )
