"""Results for each row of a table, from a few rows at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from vgmm_numpyro.arrays import Array
from vgmm_numpyro.data.table import Table, row_slices
from vgmm_numpyro.families.gaps import gaps_in
from vgmm_numpyro.mixture.predictive import Predictive
from vgmm_numpyro.threads import in_threads


def _log_joint(law: Predictive, rows: np.ndarray, part: Table) -> np.ndarray:
    return law.log_joint(rows, part.group, gaps_in(rows) if part.has_gaps else None)


def by_row(
    predictive: Predictive,
    table: Table,
    finish: Callable[[Predictive, np.ndarray, Table, np.ndarray], np.ndarray],
    chosen: np.ndarray | None = None,
    logits_of: Callable[[Predictive, np.ndarray, Table], np.ndarray] = _log_joint,
) -> np.ndarray:
    """`finish` takes some rows' predictive, their (D, N) values, their table and (K, N) logits."""
    count = len(table.values if chosen is None else chosen)

    def run(job: tuple[Array, Predictive]) -> tuple[Array, np.ndarray]:
        some, law = job
        part = table.picked(index := some if chosen is None else chosen[some])
        rows = np.array(part.values.T, dtype=np.float64, order="C")
        with np.errstate(over="ignore", invalid="ignore"):
            logits = logits_of(law, rows, part)
        if not (usable := np.isfinite(logits.max(0))).all():
            raise ValueError(
                f"row {np.arange(len(table.values))[index][usable.argmin()]} of x is so far from "
                "every component that its squared distance is beyond floating point"
            )
        return some, finish(law, rows, part, logits)

    group = table.group if chosen is None or table.group is None else table.group[chosen]
    results = None
    for some, found in in_threads(run, _jobs(predictive, count, group)):
        results = np.empty((count, *found.shape[1:]), found.dtype) if results is None else results
        results[some] = found
    return np.asarray(results)


def _jobs(predictive: Predictive, count: int, group: Array) -> Iterator[tuple[Array, Predictive]]:
    cells = predictive.parts.mean.size
    if predictive.unseen is None:
        yield from ((some, predictive) for some in row_slices(count, cells))
        return
    order = group.argsort(kind="stable")  # Gaps have given each group a shape of its own.
    for rows in np.split(order, np.flatnonzero(np.diff(group[order])) + 1):
        law = predictive.of_group(group[rows[0]])
        yield from ((rows[some], law) for some in row_slices(len(rows), cells))
