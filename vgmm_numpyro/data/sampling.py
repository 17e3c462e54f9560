"""Bounded samples of a table, in which a row of weight 3 is treated as its three copies."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from vgmm_numpyro.data.table import Table

_ROWS_TO_SHOW_A_GROUP = 64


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
    return replace(table.picked(index), weights=weights)


def some_groups(table: Table, size: int, rng: np.random.Generator) -> tuple[Table, np.ndarray]:
    """Whole groups, so few that `size` of their rows show how they differ, and their numbers."""
    wanted = int(size / np.clip(table.size / max(table.n_groups, 1), 1, _ROWS_TO_SHOW_A_GROUP))
    if table.group is None or table.n_groups <= wanted:
        return table, np.arange(table.n_groups)
    mass = np.bincount(table.group, table.weights, table.n_groups)
    chosen = np.sort(rng.choice(table.n_groups, wanted, replace=False, p=mass / mass.sum()))
    part = table.picked(np.isin(table.group, chosen))
    assert part.group is not None
    return replace(part, group=np.searchsorted(chosen, part.group), n_groups=wanted), chosen
