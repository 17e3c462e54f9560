"""Bounded samples of a table. They read it a block at a time, and every process gets the same."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from vgmm_numpyro.data.table import Table, row_slices
from vgmm_numpyro.threads import in_threads

_ROWS_TO_SHOW_A_GROUP = 64


def sampled(table: Table, size: int, rng: np.random.Generator) -> Table:
    """About `size` rows, weighted to stand for them all. A row of weight 3 is its three copies."""
    if table.size <= size:
        return table.joined()
    places = (np.arange(size) + rng.random(size)) / size * table.count
    before, own = table.share(len(table.values) if table.weights is None else table.weights.sum())
    places = places[(places >= before) & (places < before + own)] - before
    drawn = places.astype(np.intp) if table.weights is None else _located(places, table.weights)
    index, copies = np.unique(drawn, return_counts=True)
    return table.joined(replace(table.picked(index), weights=copies * (table.count / size)))


def _located(places: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The rows in which the running total of the weights passes these rising places."""
    rows, total = np.zeros(len(places), np.intp), 0.0
    for part in row_slices(len(weights), 1):
        mass = total + weights[part].cumsum()
        rows, total = rows + np.searchsorted(mass, places), mass[-1]
    return np.minimum(rows, len(weights) - 1)


def favouring(
    table: Table, size: int, rng: np.random.Generator, importance: Callable[[Table], np.ndarray]
) -> Table:
    """Up to `size` rows, weighted to stand for all whose importance is above 0.

    This is priority sampling (Duffield, Lund and Thorup, 2007), which needs one pass.
    """
    seed, (first_row, _) = int(rng.integers(2**63)), table.share(len(table.values))

    def candidates(rows: slice) -> np.ndarray:
        """Each one's priority, row and importance."""
        part, stream = table.picked(rows), np.random.PCG64(seed).advance(first_row + rows.start)
        favour, chance = importance(part), 1 - np.random.Generator(stream).random(len(part.values))
        priority = favour * (1 if part.weights is None else part.weights) / chance
        return np.stack([priority, rows.start + np.arange(len(favour)), favour])

    best = np.empty((3, 0))
    for found in in_threads(candidates, row_slices(*table.values.shape)):
        best = np.concatenate([best, found], axis=1)
        best = best[:, np.argpartition(-best[0], min(size, best.shape[1] - 1))[: size + 1]]
    priorities = np.sort(np.concatenate(table.from_all(best[0])))[::-1]
    threshold = priorities[size] if len(priorities) > size else 0
    best = best[:, best[0] > threshold]
    _, index, favour = best[:, best[1].argsort()]
    part = table.picked(index.astype(np.intp))
    weights = np.maximum(1 if part.weights is None else part.weights, threshold / favour)
    return table.joined(replace(part, weights=weights))


def sampled_by_group(table: Table, size: int, rng: np.random.Generator) -> tuple[Table, np.ndarray]:
    """A sample of so few groups that it shows how they differ, and those groups' numbers."""
    wanted = int(size / np.clip(table.size / max(table.n_groups, 1), 1, _ROWS_TO_SHOW_A_GROUP))
    if table.group is None or table.n_groups <= wanted:
        return sampled(table, size, rng), np.arange(table.n_groups)
    mass = np.sum(table.from_all(np.bincount(table.group, table.weights, table.n_groups)), axis=0)
    chosen = np.sort(rng.choice(table.n_groups, wanted, replace=False, p=mass / mass.sum()))
    part = favouring(table, size, rng, lambda rows: np.isin(rows.group, chosen))
    return replace(part, group=np.searchsorted(chosen, part.group), n_groups=wanted), chosen


def sampled_by_class(table: Table, size: int, slots: int, rng: np.random.Generator) -> Table:
    """A sample in which each class, and the rows with no label, are about as common."""
    if table.size <= size:
        return table.joined()

    def classes(rows: Table) -> np.ndarray:
        return np.where(rows.slots[:, 1] > slots, slots, rows.slots[:, 0])

    mass = np.sum(table.from_all(np.bincount(classes(table), table.weights, slots + 1)), axis=0)
    return favouring(table, size, rng, lambda rows: 1 / mass[classes(rows)])
