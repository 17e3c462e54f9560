"""Results for each row of a table, from a few rows at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from vgmm_numpyro.data.gaps import by_number_of_gaps
from vgmm_numpyro.data.table import Rows, Table, row_slices
from vgmm_numpyro.errors import InputError
from vgmm_numpyro.parts.predictive import Predictive
from vgmm_numpyro.support.arrays import Array
from vgmm_numpyro.support.threads import in_threads


def by_row(
    predictive: Predictive,
    table: Table,
    finish: Callable[[Predictive, Rows, np.ndarray], np.ndarray],
    chosen: np.ndarray | None = None,
    joint: Callable[[Rows], Array] | None = None,
) -> np.ndarray:
    """`finish` takes some rows' predictive, the rows, and their (K, N) logits by it or `joint`."""
    count = len(table.values if chosen is None else chosen)

    def run(job: tuple[Array, Predictive]) -> tuple[Array, np.ndarray]:
        some, law = job
        rows = table.picked(index := some if chosen is None else chosen[some]).rows()
        with np.errstate(all="ignore"):
            logits = (joint or law.log_joint)(rows)
        require_within_reach(logits, table, index)
        return some, finish(law, rows, logits)

    results = None
    for some, found in in_threads(run, _jobs(predictive, table, chosen)):
        results = np.empty((count, *found.shape[1:]), found.dtype) if results is None else results
        results[some] = found
    return np.asarray(results)


def require_within_reach(logits: Array, table: Table, rows: Array | slice) -> None:
    """`logits` is (K, N), for these of the table's rows."""
    if not (usable := np.isfinite(logits.max(0))).all():
        raise InputError(
            f"row {np.arange(len(table.values))[rows][usable.argmin()]} of x is so far from "
            "every component that its squared distance is beyond floating point"
            + "; see its covariates too"
            * bool(table.covariates)
        )


def _jobs(
    predictive: Predictive, table: Table, chosen: Array
) -> Iterator[tuple[Array, Predictive]]:
    """Places among the chosen rows, and the predictive for them."""
    cells = table.cells_by_row(len(predictive.weights))
    rows = table if chosen is None else table.picked(chosen)
    if predictive.components.shaped_by_group:
        order = rows.group.argsort(kind="stable")
        for own in np.split(order, np.flatnonzero(np.diff(rows.group[order])) + 1):
            law = predictive.of_group(rows.group[own[0]])
            yield from ((own[some], law) for some in row_slices(len(own), cells))
    elif rows.has_gaps:
        for window in rows.slices(2):
            order = window.start + by_number_of_gaps(rows.values[window])
            yield from ((order[some], predictive) for some in row_slices(len(order), cells))
    else:
        yield from ((some, predictive) for some in rows.slices(cells))
