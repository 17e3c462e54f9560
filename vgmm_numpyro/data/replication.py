"""The design effect: how many rows are worth one that was drawn independently.

Rows that agree exactly, where chance would not make them, are one observation. That covers survey
weights, whole weights, resampled rows and subjects who were seen many times.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from vgmm_numpyro.data.table import Table
from vgmm_numpyro.data.ties import grid_cells, row_keys, ties_by_column
from vgmm_numpyro.data.units import Units
from vgmm_numpyro.support.arrays import Array, Float

_MOST_ROWS = 8192
_COMPARISONS, _PROBES, _TWIN_PROBES = 2**23, 128, 32
_FEWEST_ROWS, _FEWEST_ON_THE_FRINGE = 20, 8
_SOME, _MOST = 0.1, 0.9
_LEAST_EFFECT = 1.5  # Less invents no clusters, and many a table has a few rows twice.
_ONCE = 1 + 1e-9


class _Distinct(NamedTuple):
    """Distinct rows, from the centre outwards, and the copies of each."""

    values: Float[Array, "N D"]
    radius: Float[Array, " N"]
    copies: Float[Array, " N"]

    @staticmethod
    def of(values: Array, copies: Array, units: Units, limit: float = np.inf) -> _Distinct:
        """Those that are within this squared distance of the centre, not yet merged."""
        squares = units.scaled(values)
        squares *= squares
        radius = np.fmax(squares, 0, out=squares).sum(0)  # A gap adds nothing.
        inside = np.flatnonzero(radius <= limit)
        return _Distinct(np.asarray(values[inside], np.float64), radius[inside], copies[inside])

    def merged(self) -> _Distinct:
        """With equal rows as one, and only the innermost if there are too many."""
        _, first, row = np.unique(self.radius, return_index=True, return_inverse=True)
        if len(first) < len(row):  # Otherwise no two are equal, which is far quicker to find.
            _, first, row = np.unique(row_keys(self.values), return_index=True, return_inverse=True)
        order = self.radius[first].argsort(kind="stable")[:_MOST_ROWS]
        copies = np.bincount(row, self.copies)[order]
        return _Distinct(self.values[first[order]], self.radius[first[order]], copies)


def gather_design_effect(table: Table, units: Units) -> float:
    rows = _gather_central_rows(table, units)
    effect, fixed = _copies_beyond_chance(rows, _SOME), _columns_of_twins(rows)
    if 0.5 < fixed.mean() < 1:
        own = Units(*(array[fixed] for array in units))
        subjects = _Distinct.of(rows.values[:, fixed], rows.copies, own).merged()
        visits = _copies_beyond_chance(subjects, _MOST)
        # The mean of the columns' own design effects, as in Rao and Scott (1981).
        effect = max(effect, float(np.where(fixed, visits, effect).mean()))
    return effect if effect >= _LEAST_EFFECT else 1.0


def _gather_central_rows(table: Table, units: Units) -> _Distinct:
    """All the rows near the centre. Unlike a sample, they include their copies and neighbours."""

    def joined(parts: list[_Distinct]) -> _Distinct:
        return _Distinct(*map(np.concatenate, zip(*parts, strict=True))).merged()

    parts, waiting, limit = [], 0, np.inf
    for block in table.slices():
        part = table.picked(block)
        parts.append(_Distinct.of(part.values, part.copies, units, limit))
        if (waiting := waiting + len(parts[-1].radius)) > 2 * _MOST_ROWS:
            parts, waiting = [joined(parts)], 0
            limit = parts[0].radius[-1] if len(parts[0].radius) == _MOST_ROWS else limit
    each = table.processes.gather(joined(parts)._asdict())
    return joined([_Distinct(**own) for own in each]) if len(each) > 1 else _Distinct(**each[0])


def _copies_beyond_chance(rows: _Distinct, least_share: float) -> float:
    """Kish's design effect, if more than this share of the rows are repeated, or else 1."""
    copies = rows.copies
    if len(copies) < _FEWEST_ROWS or np.mean(copies > _ONCE) <= least_share:
        return 1.0
    # Crowded rows agree by chance, but seldom one in a cell whose neighbours are empty.
    cells, on_grid = _cells(rows)
    copies, neighbours = _fringe(cells, copies)
    # A cell has at least two neighbours. Off a grid, an exact match is rarer than a near one.
    least_share = np.clip(_SOME + neighbours / (2 if on_grid else 4), least_share, _MOST)
    if np.sum(copies > _ONCE) < max(least_share * len(copies), _FEWEST_ON_THE_FRINGE):
        return 1.0
    copies = copies[copies <= 4 * np.quantile(copies, _MOST)]  # The rest are piles.
    return float(copies @ copies / copies.sum())


def _cells(rows: _Distinct) -> tuple[Float[Array, "N G"], bool]:
    """The rows' places in steps, and whether columns on grids tell them apart, and alone count."""
    cells, on_grid = np.full(rows.values.shape, np.nan), np.zeros(rows.values.shape[1], bool)
    for j, column in enumerate(rows.values.T):
        known = ~np.isnan(column)
        levels = np.unique(column[known & (rows.copies > _ONCE)])
        found = grid_cells(levels, column[known])
        on_grid[j] = found is not None
        cells[known, j] = found if on_grid[j] else column[known] / np.median(np.diff(levels))
    enough = on_grid.any() and len(np.unique(row_keys(cells[:, on_grid]))) >= _MOST * len(cells)
    return (cells[:, on_grid], True) if enough else (cells, False)


def _fringe(cells: Float[Array, "N G"], copies: Array) -> tuple[Array, float]:
    """The copies of rows that have few neighbouring cells filled, and how many are on average."""
    whole = len(cells) if len(cells) < _MOST_ROWS else len(cells) // 2  # The rest were cut off.
    probes = np.arange(0, whole, min(whole * cells.size // _COMPARISONS, whole // _PROBES) + 1)
    neighbours = np.array([(~(abs(cells - cells[n]) > 1.5).any(1)).sum() - 1 for n in probes])
    # At the edge of the grid, as all of a pattern of categories is, no neighbour is to be expected.
    edge = (cells[probes] <= np.fmin.reduce(cells)) | (cells[probes] >= np.fmax.reduce(cells))
    fringe = (neighbours <= np.median(neighbours) / 4) & (edge.mean(1) < 0.25)
    return copies[probes[fringe]], float(neighbours.mean())


def _columns_of_twins(rows: _Distinct) -> Array:
    """The columns in which most rows agree with their twin: the one that chance explains least."""
    values, count = rows.values, len(rows.values)
    tied = ties_by_column(values) >= count / 2
    if count < _FEWEST_ROWS or tied.mean() <= 0.5:
        return np.zeros(len(tied), bool)
    agreements = []
    for probe in range(0, count, count // _TWIN_PROBES + 1):
        agree = values == values[probe]
        surprise = agree @ np.log(count / np.maximum(agree.sum(0), 1))
        surprise[probe] = -1
        agreements.append(agree[surprise.argmax()])
    return np.mean(agreements, axis=0) >= 0.8
