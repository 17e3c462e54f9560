"""The design effect: how much weight is worth one row that was drawn independently.

Rows that agree exactly, where chance would not make them, are one observation. That covers survey
weights, whole weights, resampled rows and subjects who were seen many times.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from vgmm_numpyro.data.table import Table
from vgmm_numpyro.data.ties.distinct import MOST_ROWS, Distinct, gather_distinct
from vgmm_numpyro.data.ties.grids import grid_cells, row_keys, ties_by_column
from vgmm_numpyro.data.units import Units
from vgmm_numpyro.support.arrays import Array, Bool, Float

FEWEST_ROWS = 10
LEAST_EFFECT = 1.5  # Less invents no clusters, and many a table has a few rows twice.
_SOME, _NEARLY_ALL = 0.1, 0.9  # shares of the rows
_ONCE, _MANY_TIMES = 1 + 1e-9, 10
_PILE = 4  # times the copies that nearly all rows stay under
_LEAST_SHARE_FIXED, _ROWS_LEFT = 1 / 3, 150
_COMPARISONS, _PROBES, _TWIN_PROBES = 2**23, 128, 32


class Repeats(NamedTuple):
    design_effect: float
    fixed: Bool[Array, " D"] = None
    """If the rows are of subjects, the columns that do not change for a subject."""


def gather_repeats(table: Table, units: Units) -> Repeats:
    rows = gather_distinct(table, units)
    effect, fixed, visits = _copies_beyond_chance(rows, _SOME), _fixed_columns(rows), 1.0
    if _LEAST_SHARE_FIXED <= fixed.mean() < 1:
        visits = _copies_beyond_chance(rows.in_columns(fixed, units), _NEARLY_ALL)
        # The mean of the columns' own design effects, as in Rao and Scott (1981). A few sites
        # look like subjects too, but must leave enough rows to show the other columns' clusters.
        mean = float(np.where(fixed, visits, effect).mean())
        effect = max(effect, min(mean, table.count / _ROWS_LEFT))
    return Repeats(effect if effect >= LEAST_EFFECT else 1.0, fixed if visits > 1 else None)


def _copies_beyond_chance(rows: Distinct, least_share: float) -> float:
    """Kish's design effect, if this share of the rows are repeated beyond chance, or else 1."""
    copies = rows.copies
    if len(copies) < FEWEST_ROWS or np.mean(copies > _ONCE) <= least_share:
        return 1.0
    # Crowded rows agree by chance, but seldom one in a cell whose neighbours are empty.
    cells, on_grid = _cells(rows)
    fringe, neighbours = _fringe(cells, copies)
    # On a grid, a cell has at least two neighbours. Off one, an exact match is rarer still.
    by_chance = neighbours / (2 if on_grid else 4)
    needed = np.clip(_SOME + by_chance, least_share, _NEARLY_ALL) * len(fringe)
    if np.sum(fringe > _ONCE) >= max(needed, _NEARLY_ALL * FEWEST_ROWS):
        return _kish(fringe)
    return _kish(copies) if on_grid and _is_patchy(cells, copies) else 1.0


def _kish(copies: Float[Array, " N"]) -> float:
    copies = copies[copies <= _PILE * np.quantile(copies, _NEARLY_ALL)]
    return float(copies @ copies / copies.sum())


def _cells(rows: Distinct) -> tuple[Float[Array, "N G"], bool]:
    """The rows' places in steps. If the columns on grids tell them apart, only those, and True."""
    cells, on_grid = np.full(rows.values.shape, np.nan), np.zeros(rows.values.shape[1], bool)
    for j, column in enumerate(rows.values.T):
        known = ~np.isnan(column)
        levels = np.unique(column[known & (rows.copies > _ONCE)])
        found = grid_cells(levels, column[known])
        on_grid[j] = found is not None
        cells[known, j] = found if on_grid[j] else column[known] / np.median(np.diff(levels))
    told_apart = len(np.unique(row_keys(cells[:, on_grid]))) if on_grid.any() else 0
    return (cells[:, on_grid], True) if told_apart >= _NEARLY_ALL * len(cells) else (cells, False)


def _fringe(cells: Float[Array, "N G"], copies: Array) -> tuple[Array, float]:
    """The copies of rows that have few neighbouring cells filled, and how many are on average."""
    whole = len(cells) if len(cells) < MOST_ROWS else len(cells) // 2  # The rest were cut off.
    probes = np.arange(0, whole, min(whole * cells.size // _COMPARISONS, whole // _PROBES) + 1)
    neighbours = np.array([(~(abs(cells - cells[n]) > 1.5).any(1)).sum() - 1 for n in probes])
    # At the edge of the grid, as all of a pattern of categories is, no neighbour is to be expected.
    edge = (cells[probes] <= np.fmin.reduce(cells)) | (cells[probes] >= np.fmax.reduce(cells))
    fringe = (neighbours <= np.median(neighbours) / 4) & (edge.mean(1) < 1 / 4)
    return copies[probes[fringe]], float(neighbours.mean())


def _is_patchy(cells: Float[Array, "N G"], copies: Array) -> bool:
    """Whether all the cells are heavy, and unevenly so, yet most lie next to an empty one.

    A true sample thins out before it leaves holes. Weighted answers on a short scale do not.
    """
    if np.quantile(copies, 0.02) < _MANY_TIMES or copies.std() < copies.mean() / 3:
        return False
    cells, beside_a_hole = cells.round(), np.zeros(len(cells), bool)
    filled, low, high = row_keys(cells), np.fmin.reduce(cells), np.fmax.reduce(cells)
    for j in np.flatnonzero(high - low > 1):
        for step in (-1, 1):
            moved = cells + step * (np.arange(len(low)) == j)
            inside = (low[j] <= moved[:, j]) & (moved[:, j] <= high[j])
            beside_a_hole |= inside & ~np.isin(row_keys(moved), filled)
    return bool(beside_a_hole.mean() > 0.5)


def _fixed_columns(rows: Distinct) -> Bool[Array, " D"]:
    """Those in which most rows agree with their twin: the row whose likeness is least likely."""
    values, count = rows.values, len(rows.values)
    tied = ties_by_column(values) >= count / 2
    if count < FEWEST_ROWS or tied.mean() < _LEAST_SHARE_FIXED:
        return np.zeros(len(tied), bool)
    agreements = []
    for probe in range(0, count, count // _TWIN_PROBES + 1):
        agree = values == values[probe]
        surprise = agree @ np.log(count / np.maximum(agree.sum(0), 1))
        surprise[probe] = -1
        agreements.append(agree[surprise.argmax()])
    return np.mean(agreements, axis=0) >= 0.8
