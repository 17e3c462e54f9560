"""Results for each row of a table, from a few rows at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from vgmm_numpyro.arrays import Array
from vgmm_numpyro.data.table import Table, row_slices
from vgmm_numpyro.errors import InputError
from vgmm_numpyro.families.gaps import by_number_of_gaps, gaps_in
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
            raise InputError(
                f"row {np.arange(len(table.values))[index][usable.argmin()]} of x is so far from "
                "every component that its squared distance is beyond floating point"
            )
        return some, finish(law, rows, part, logits)

    results = None
    for some, found in in_threads(run, _jobs(predictive, table, chosen)):
        results = np.empty((count, *found.shape[1:]), found.dtype) if results is None else results
        results[some] = found
    return np.asarray(results)


def _jobs(
    predictive: Predictive, table: Table, chosen: Array
) -> Iterator[tuple[Array, Predictive]]:
    """Places among the chosen rows, and the predictive for them."""
    cells = cells_by_row(predictive.parts.mean, table.has_gaps)
    rows = table if chosen is None else table.picked(chosen)
    if predictive.unseen is not None:  # Gaps have given each group a shape of its own.
        order = rows.group.argsort(kind="stable")
        for own in np.split(order, np.flatnonzero(np.diff(rows.group[order])) + 1):
            law = predictive.of_group(rows.group[own[0]])
            yield from ((own[some], law) for some in row_slices(len(own), cells))
    elif rows.has_gaps:
        for window in row_slices(len(rows.values), 2):
            order = window.start + by_number_of_gaps(rows.values[window])
            yield from ((order[some], predictive) for some in row_slices(len(order), cells))
    else:
        yield from ((some, predictive) for some in row_slices(len(rows.values), cells))


def cells_by_row(means: np.ndarray, gaps: bool) -> int:
    """For `row_slices`. Plain rows go in long slices, so that threads seldom need the GIL."""
    return means.size if gaps else means.size // 4 + 1
