"""Users' arrays, frames and Parquet files, checked."""

from __future__ import annotations

import os
import warnings
from dataclasses import replace
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from vgmm_numpyro.data import frames
from vgmm_numpyro.data.disk import spooled
from vgmm_numpyro.data.parquet import parquet_dataset, unmeasured_columns
from vgmm_numpyro.data.table import Names, Table
from vgmm_numpyro.errors import InputError, InputTypeError

_BATCH_CELLS = 2**20


def as_table(
    x: Any,
    names: Names | None = None,
    columns: int | None = None,
    called: str = "x",
    coder: Any = None,
) -> Table:
    """Check `x`. Given a fit's `names` and `columns`, a frame's columns are picked by name.

    A `Coder` turns its columns of categories into numbers.
    """
    if isinstance(x, Table):
        return x
    if isinstance(x, str | os.PathLike):
        table = _from_parquet(x, names, coder)
    elif (frame := frames.as_frame(x)) is not None:
        table = _from_frame(frame, names, called, coder)
    else:
        table = _from_array(x, called, coder)
    n_rows, n_columns = table.values.shape
    if n_rows == 0 or n_columns == 0:
        raise InputError(f"{called} is empty: it has no {'rows' if n_rows == 0 else 'columns'}")
    if columns is not None and n_columns != columns:
        hint = "; pass a single row as [row]" if (n_rows, n_columns) == (columns, 1) else ""
        raise InputError(f"the model has {columns} columns, but {called} has {n_columns}{hint}")
    return replace(table, has_gaps=_has_gaps(table, called))


def _from_parquet(path: str | os.PathLike[str], names: Names | None, coder: Any) -> Table:
    """Decoded once, into a temporary file that every pass can then map."""
    if not (os.path.isdir(path) or os.fspath(path).lower().endswith((".parquet", ".pq"))):
        raise InputTypeError(
            f"x must be an array, a data frame or a Parquet file, not {str(path)!r}"
        )
    with parquet_dataset(path) as dataset:
        if not names:
            left_out = unmeasured_columns(dataset)
            for name, reason in left_out.items():
                warnings.warn(f"left out {name!r} of {path}: {reason}", stacklevel=2)
            stored = frames.data_columns(frames.as_frame(dataset.schema.empty_table()))
            names = tuple(name for name in stored if name not in left_out)
        if not names:
            raise InputError("x is empty: it has no columns")
        batches = dataset.to_batches(
            columns=frames.matching_columns(dataset.schema.names, names),
            batch_size=max(_BATCH_CELLS // len(names), 1),
            use_threads=False,  # Threads would read ahead, and hold many batches.
        )
        blocks = (
            _from_frame(frames.as_frame(batch), names, "x", coder).values for batch in batches
        )
        return Table(spooled(blocks, len(names)), names)


def _from_frame(frame: Any, names: Names | None, called: str, coder: Any) -> Table:
    if frames.is_series(frame):
        if not frame.name or (names and len(names) > 1):
            return _from_array(frames.series_cells(frame), called, coder, None if names else frame)
        frame = frame.to_frame()
    names = names or frames.data_columns(frame)
    values = np.empty((len(frame), len(names)), order="F")
    if coder:
        coder.start(names, len(names))
    for index, name in enumerate(frames.matching_columns(frame.columns, names, called)):
        column, where = frame.get_column(name), f"column {name!r}"
        cells = column.to_numpy() if column.dtype.is_integer() else frames.series_cells(column)
        coded = coder and coder(index, cells, where, column)
        values[:, index] = _numbers(cells, where, called, bool(coder)) if coded is None else coded
    return Table(values, names)


def _from_array(x: Any, called: str, coder: Any, series: Any = None) -> Table:
    try:
        values = frames.as_array(x)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"the rows of {called} do not all have the same length") from error
    if values.ndim == 0:
        raise InputTypeError(
            f"{called} must be a dense array or a data frame, not {type(x).__name__}"
        )
    if values.ndim > 2:
        raise InputError(f"{called} has {values.ndim} axes; it needs two (rows, columns) or one")
    if values.dtype.kind in "US":
        values = np.asarray(x, dtype=object)  # One word turns a whole list into text.
    if values.ndim == 1:
        values = values[:, None]
    if coder:
        coder.start(None, values.shape[1])
    coding = coder and (coder.wanted or series is not None)
    if (coding or values.dtype.kind not in "fiub") and values.size:
        cells, values = values, np.empty(values.shape, order="F")
        for j, column in enumerate(cells.T):
            coded = coder and coder(j, column, f"column {j}", series)
            values[:, j] = (
                _numbers(column, f"column {j}", called, bool(coder)) if coded is None else coded
            )
    return Table(values, None)


def _numbers(column: np.ndarray, where: str, called: str, hinted: bool) -> np.ndarray:
    if column.dtype.kind in "fiub":
        return column
    if column.dtype.kind not in "OUST":
        raise InputTypeError(f"{where} of {called} holds {column.dtype} values, not real numbers")
    cells = column.tolist()
    others = [row for row, cell in enumerate(cells) if not isinstance(cell, Real | Decimal | None)]
    if others:
        # In a column read as text because of one typo, the typo is the cell to name.
        row = next((row for row in others if not _spells_number(cells[row])), others[0])
        kind = "text" if isinstance(cells[row], str | bytes) else type(cells[row]).__name__
        raise InputTypeError(
            f"{called} must be numeric, but row {row}, {where} holds {kind}: {cells[row]!r}"
            + "; convert it to numbers, or name it in categorical=" * (hinted and kind == "text")
        )
    return column.astype(np.float64)


def _spells_number(cell: Any) -> bool:
    try:
        float(cell)
    except TypeError, ValueError:
        return False
    return True


def _has_gaps(table: Table, called: str) -> bool:
    """Refuses infinite values on the way."""
    found = False
    for rows in table.slices():
        if not np.isfinite(part := table.values[rows]).all():
            found = True
            if np.isinf(part).any():
                row, column = np.argwhere(np.isinf(part))[0] + (rows.start, 0)
                where = table.column_name(column)
                raise InputError(f"{called} has an infinite value at row {row}, {where}")
    return found
