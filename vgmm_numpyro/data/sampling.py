"""Bounded samples of a table, in which a row of weight 3 is treated as its three copies."""

from __future__ import annotations

import numpy as np

from vgmm_numpyro.data.table import Table


def sampled(
    table: Table, size: int, rng: np.random.Generator, importance: np.ndarray | None = None
) -> Table:
    """About `size` rows, weighted to stand for them all. Important rows are likelier to be in."""
    if table.size <= size:
        return table
    places = (np.arange(size) + rng.random(size)) / size
    if table.weights is None and importance is None:
        drawn, total = (places * len(table.values)).astype(np.intp), float(len(table.values))
    else:
        chance = np.ones(len(table.values)) if importance is None else importance
        mass = np.cumsum(chance if table.weights is None else chance * table.weights)
        drawn, total = np.searchsorted(mass, places * mass[-1]), mass[-1]
    index, copies = np.unique(drawn, return_counts=True)
    weights = copies * (total / size) / (1 if importance is None else importance[index])
    return Table(table.values[index], table.names, weights)
