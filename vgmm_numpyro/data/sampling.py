"""Bounded samples of a table. They read it a block at a time, and every process gets the same."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from vgmm_numpyro.data.table import UNKNOWN, Table
from vgmm_numpyro.support.threads import in_threads

_ROWS_TO_SHOW_A_GROUP = 64


def gather_sample(
    table: Table,
    size: int,
    rng: np.random.Generator,
    importance: Callable[[Table], np.ndarray] | None = None,
) -> Table:
    """About `size` rows, weighted to stand for them all. A row of weight 3 is its three copies.

    Important rows are likelier to be in. Importance is at least 1, or 0 to leave a row out.
    """
    if table.size <= size:
        return table.gathered()
    blocks = list(table.slices())

    def weighed(rows: slice) -> tuple[np.ndarray, np.ndarray]:
        part = table.picked(rows)
        favour = np.ones(len(part.values)) if importance is None else importance(part)
        return favour, favour if part.weights is None else favour * part.weights

    # Each block is weighed twice, so that no array grows with the rows.
    edges = np.cumsum([0, *in_threads(lambda rows: weighed(rows)[1].sum(), blocks)])
    totals = table.processes.gather(edges[-1])
    edges += sum(totals[: table.processes.rank])
    step = max(sum(totals) / size, table.count / table.size)
    places = (np.arange(size) + rng.random(size)) * step

    def drawn(block: int) -> tuple[np.ndarray, np.ndarray]:
        own = places[slice(*np.searchsorted(places, edges[block : block + 2]))] - edges[block]
        favour, mass = weighed(blocks[block])
        index, copies = np.unique(np.searchsorted(mass.cumsum()[:-1], own), return_counts=True)
        return blocks[block].start + index, copies * step / favour[index]

    index, weights = map(np.concatenate, zip(*in_threads(drawn, range(len(blocks))), strict=True))
    return table.gathered(replace(table.picked(index), weights=weights))


def gather_sample_of_groups(
    table: Table, size: int, rng: np.random.Generator
) -> tuple[Table, np.ndarray]:
    """A sample of so few groups that it shows how they differ, and those groups' numbers."""
    groups = len(table.groups)
    wanted = int(size / np.clip(table.size / max(groups, 1), 1, _ROWS_TO_SHOW_A_GROUP))
    if groups <= wanted:
        return gather_sample(table, size, rng), np.arange(groups)
    mass = table.processes.gather_sum(np.bincount(table.group, table.weights, groups))
    chosen = np.sort(rng.choice(groups, wanted, replace=False, p=mass / mass.sum()))
    part = gather_sample(table, size, rng, lambda rows: np.isin(rows.group, chosen) * 1.0)
    return replace(part, group=np.searchsorted(chosen, part.group), groups=tuple(chosen)), chosen


def gather_sample_of_classes(table: Table, size: int, rng: np.random.Generator) -> Table:
    """A sample in which each class, and the rows with no label, are about as common."""
    own = np.bincount(table.label - UNKNOWN, table.weights, len(table.classes) + 1)
    mass = table.processes.gather_sum(own)
    return gather_sample(table, size, rng, lambda rows: mass.max() / mass[rows.label - UNKNOWN])
