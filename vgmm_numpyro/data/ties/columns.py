"""A column's distinct values, and its piles: values that are far commoner than the next ones."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from vgmm_numpyro.data.sampling import gather_sample
from vgmm_numpyro.data.scaling import SAMPLE_ROWS
from vgmm_numpyro.data.table import Table, row_slices
from vgmm_numpyro.data.ties.grids import ties_by_column
from vgmm_numpyro.support.arrays import Array, Float, Int

SEVERAL_ROWS = 2.5


class Piles(NamedTuple):
    places: Int[Array, " P"]
    """Among the column's levels."""
    rooms: Float[Array, " P"]
    """The shortest stretch beside each, past its gap, that holds as many rows as it does."""
    gaps: Float[Array, "2 P"]
    """To the next value below and above, or infinite if there is none."""


class Column(NamedTuple):
    levels: Float[Array, " L"]
    """Its distinct values, in order."""
    masses: Float[Array, " L"]
    level: Int[Array, " N"]
    """Of each row that has a value."""
    group: Int[Array, " N"]

    def piles(self) -> Piles:
        levels, masses, last = self.levels, self.masses, len(self.levels) - 1
        places = np.flatnonzero(_stands_out(masses, np.arange(last + 1) == 0))
        totals = np.append(0, masses.cumsum())
        below = np.searchsorted(totals, totals[places] - masses[places], "right") - 1
        above = np.searchsorted(totals, totals[places + 1] + masses[places]) - 1
        nearest = levels[np.clip([places - 1, places + 1], 0, last)]
        rooms = np.abs(nearest - levels[np.clip([below, above], 0, last)])
        gaps = np.abs(nearest - levels[places])
        return Piles(places, np.where(gaps, rooms, np.inf).min(0), np.where(gaps, gaps, np.inf))


def _stands_out(masses: Float[Array, " L"], is_lowest: Array) -> Array:
    """Twice their neighbours, by three standard errors of a count. Each column has a lowest."""
    below = np.where(is_lowest, 0, np.roll(masses, 1))
    above = np.roll(np.where(is_lowest, 0, masses), -1)
    return masses > 2 * np.maximum(below, above) + 3 * np.sqrt(masses)


def columns_with_piles(sample: Table, least_share: float) -> Int[Array, " C"]:
    """Those with a pile that holds this share of their values. It takes many at once."""
    parts = row_slices(sample.n_columns, len(sample.values), least=1)
    each = (_piled(sample.values.T[p], sample.copies, least_share) + p.start for p in parts)
    return np.concatenate([np.zeros(0, int), *each])


def _piled(columns: Float[Array, "C N"], copies: Array, least_share: float) -> Array:
    order = columns.argsort(axis=1)
    values, n_rows = np.take_along_axis(columns, order, 1), len(copies)
    weights = copies[order] * ~np.isnan(values)
    firsts = np.flatnonzero(np.diff(values, prepend=-np.inf) != 0)
    masses, column = np.add.reduceat(weights.ravel(), firsts), firsts // n_rows
    heavy = masses >= least_share * (1 - 1e-9) * weights.sum(1)[column]
    return np.unique(column[heavy & _stands_out(masses, firsts % n_rows == 0)])


def gather_evidence(table: Table) -> Table:
    """A sample in which a row counts once, however many it stands for."""
    sample = gather_sample(table, SAMPLE_ROWS, np.random.default_rng(0))
    weights = sample.copies * min(1, SAMPLE_ROWS / sample.count)
    return replace(sample, values=np.asarray(sample.values, np.float64), weights=weights)


def tied_columns(sample: Table) -> Iterator[tuple[int, Column]]:
    """Those that have ties and are not constant, with their positions."""
    heavy = sample.copies.max() >= SEVERAL_ROWS
    for j in np.flatnonzero((ties_by_column(sample.values) > 0) | heavy).tolist():
        known = ~np.isnan(sample.values[:, j])
        levels, level = np.unique(sample.values[known, j], return_inverse=True)
        group = None if sample.group is None else sample.group[known]
        if len(levels) > 1:
            yield j, Column(levels, np.bincount(level, sample.copies[known]), level, group)
