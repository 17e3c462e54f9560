"""The distinct rows near a table's centre. Unlike a sample, they include copies and neighbours."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from vgmm_numpyro.data.table import Table
from vgmm_numpyro.data.ties.grids import row_keys
from vgmm_numpyro.data.units import Units
from vgmm_numpyro.support.arrays import Array, Float

MOST_ROWS = 8192


class Distinct(NamedTuple):
    """From the centre outwards."""

    values: Float[Array, "N D"]
    radius: Float[Array, " N"]
    """Squared, in spreads."""
    copies: Float[Array, " N"]

    def in_columns(self, chosen: Array, units: Units) -> Distinct:
        own = Units(*(array[chosen] for array in units))
        return _merged([_within(np.inf, self.values[:, chosen], self.copies, own)])


def gather_distinct(table: Table, units: Units) -> Distinct:
    parts, waiting, limit = [], 0, np.inf
    for block in map(table.picked, table.slices()):
        parts.append(_within(limit, block.values, block.copies, units))
        if (waiting := waiting + len(parts[-1].radius)) > 2 * MOST_ROWS:
            parts, waiting = [_merged(parts)], 0
            limit = parts[0].radius[-1] if len(parts[0].radius) == MOST_ROWS else limit
    each = [Distinct(**own) for own in table.processes.gather(_merged(parts)._asdict())]
    return _merged(each) if len(each) > 1 else each[0]


def _within(limit: float, values: Array, copies: Array, units: Units) -> Distinct:
    squares = units.scaled(values)
    squares *= squares
    radius = np.fmax(squares, 0, out=squares).sum(0)  # A gap adds nothing.
    inside = np.flatnonzero(radius <= limit)
    return Distinct(np.asarray(values[inside], np.float64), radius[inside], copies[inside])


def _merged(parts: list[Distinct]) -> Distinct:
    """With equal rows as one, and only the innermost if there are too many."""
    values, radius, copies = map(np.concatenate, zip(*parts, strict=True))
    _, first, row = np.unique(radius, return_index=True, return_inverse=True)
    if len(first) < len(row):  # Otherwise no two are equal, which is far quicker to find.
        _, first, row = np.unique(row_keys(values), return_index=True, return_inverse=True)
    order = radius[first].argsort(kind="stable")[:MOST_ROWS]
    return Distinct(values[first[order]], radius[first[order]], np.bincount(row, copies)[order])
