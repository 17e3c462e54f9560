"""An order of the rows that depends only on their values, so that a search does too."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from vgmm_numpyro.data.levels import CODES
from vgmm_numpyro.data.scaling import weighted_median
from vgmm_numpyro.data.table import Table
from vgmm_numpyro.data.ties.grids import row_keys
from vgmm_numpyro.support.arrays import Array

MOST_CELLS = 2**20  # Beyond this, sorting and copying the rows would rival the fit.
_REFINEMENTS = 3


def gather_in_order(table: Table, merging: bool = True) -> Table:
    """The same rows, in an order that the columns' units, signs and order do not change either.

    If `merging`, the copies of a row become one row with their weight.
    """
    width = table.n_columns + sum(math.prod(each.shape[1:]) for each in table.extras.values())
    if table.n_rows * width > MOST_CELLS:
        return table
    whole = table.gathered()
    extras = [each.reshape(len(each), -1) for each in whole.extras.values()]
    measured = (a for name, a in zip(whole.extras, extras, strict=True) if name != CODES)
    keys = [_sort_keys(each, whole.copies) for each in (*measured, whole.values) if each.size]
    keys = [_key_of_levels(whole), *keys] if whole.levels else keys
    order = np.lexsort(
        [a for a in (whole.weights, whole.label, whole.group, *keys) if a is not None]
    )
    by_row = [a[order] for a in (whole.values, whole.group, whole.label, *extras) if a is not None]
    whole, shares = whole.picked(order), len(table.processes.gather(np.zeros(0)))
    rows = row_keys(np.column_stack(by_row).astype(np.float64))
    firsts = np.flatnonzero(np.r_[True, rows[1:] != rows[:-1]])
    if merging and shares <= len(firsts) < len(rows):
        whole = replace(whole.picked(firsts), weights=np.add.reduceat(whole.copies, firsts))
    own = whole.picked(np.array_split(np.arange(whole.n_rows), shares)[table.processes.rank])
    totals = table.totals and (whole.n_rows, table.count)
    return replace(own, processes=table.processes, totals=totals)


def _key_of_levels(table: Table) -> Array:
    """From how common each level is, and then those that it goes with, but not from its name."""
    places, key = table.scaled_extras()[CODES] + 1, np.ones(table.n_rows)
    for _ in range(_REFINEMENTS):
        masses = np.bincount(places.ravel(), np.tile(key * table.copies, len(places)))
        # Whole numbers add up exactly, in any order.
        key = (
            np.round(masses * 7919)[places] % 100_003 * np.arange(1, len(places) + 1)[:, None]
        ).sum(0)
    return key


def _sort_keys(values: Array, weights: Array) -> Array:
    columns = np.array(values.T, dtype=np.float64, order="C")
    # These break the ties of a table that is exactly symmetric.
    nudges = 1e-9 * np.random.default_rng(0).uniform(1, 2, len(columns))
    with np.errstate(all="ignore"):  # Values beyond floating point are refused later, by name.
        return sum(map(_sort_key, columns, [weights] * len(columns), nudges, strict=True))


def _sort_key(column: Array, weights: Array, nudge: float) -> Array:
    """The scaled values, times a measure of their skew, which changes sign as they do."""
    known = ~np.isnan(column)
    if not known.any():
        return np.zeros(len(column))
    z = column - weighted_median(column[known], weights[known])
    if (moved := known & (z != 0)).any():
        z = np.arcsinh(z / weighted_median(np.abs(z[moved]), weights[moved]))
    skew = np.average(np.tanh(z[known]), weights=weights[known]) + nudge
    return np.where(known, skew * z, abs(skew) / np.pi)
