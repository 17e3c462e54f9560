"""An order of the rows that depends only on their values, so that a search does too."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from vgmm_numpyro.data.scaling import weighted_median
from vgmm_numpyro.data.table import Table
from vgmm_numpyro.support.arrays import Array

MOST_CELLS = 2**20  # Beyond this, sorting and copying the rows would rival the fit.


def gather_in_order(table: Table) -> Table:
    """The same rows, in an order that the columns' units, signs and order do not change either."""
    if table.n_rows * table.n_columns > MOST_CELLS:
        return table
    whole = table.gathered()
    columns = np.array(whole.values.T, dtype=np.float64, order="C")
    # These break the ties of a table that is exactly symmetric.
    nudges = 1e-9 * np.random.default_rng(0).uniform(1, 2, len(columns))
    with np.errstate(all="ignore"):  # Values beyond floating point are refused later, by name.
        key = sum(map(_term, columns, [whole.copies] * len(columns), nudges))
    order = np.lexsort([a for a in (whole.weights, whole.label, whole.group, key) if a is not None])
    sizes = table.processes.gather(np.array(len(table.values)))
    start = int(sum(sizes[: table.processes.rank]))
    own = whole.picked(order[start : start + len(table.values)])
    return replace(own, processes=table.processes, totals=table.totals)


def _term(column: Array, weights: Array, nudge: float) -> Array:
    """The scaled values, times a measure of their skew, which changes sign as they do."""
    known = ~np.isnan(column)
    if not known.any():
        return np.zeros(len(column))
    z = column - weighted_median(column[known], weights[known])
    if (moved := known & (z != 0)).any():
        z = np.arcsinh(z / weighted_median(np.abs(z[moved]), weights[moved]))
    skew = np.average(np.tanh(z[known]), weights=weights[known]) + nudge
    return np.where(known, skew * z, abs(skew) / np.pi)
