"""A file's rows with columns added, as CSV or Parquet."""

from __future__ import annotations

import contextlib
import csv
import io
from collections.abc import Mapping
from typing import IO, Any

import numpy as np

from vgmm_numpyro.files.cells import LOOKS_NUMERIC
from vgmm_numpyro.files.columns import Columns, distinct
from vgmm_numpyro.files.formats import as_text


def write_rows(file: IO[bytes], source: Columns, added: Mapping[str, Any], parquet: bool) -> None:
    names = distinct([*source.names, *added])
    if parquet:
        import pyarrow
        import pyarrow.parquet

        typed = source.sheet.typed
        own = [
            _tidied(source, j) if typed is None else typed[j].filter(source.kept)
            for j in range(len(source.names))
        ]
        arrays = [
            pyarrow.array(column, from_pandas=True) if isinstance(column, np.ndarray) else column
            for column in own
        ]
        pyarrow.parquet.write_table(
            pyarrow.table(
                [*arrays, *(pyarrow.array(a, from_pandas=True) for a in added.values())],
                names=names,
            ),
            file,
        )
        return
    own = [
        _tidied(source, j) if source.sheet.typed is None else source.text(j)
        for j in range(len(source.names))
    ]
    columns = [_written(column) for column in (*own, *added.values())]
    text = io.TextIOWrapper(file, "utf-8", newline="")
    writer = csv.writer(text)
    writer.writerow(map(_kept_as_text, names))
    writer.writerows(zip(*columns, strict=True))
    text.detach()


def _tidied(source: Columns, index: int) -> Any:
    """The model's columns as numbers. Another stays text, unless that is how its numbers print."""
    text = source.text(index)
    with contextlib.suppress(ValueError):
        values = source.numbers(index)
        if index in source.used or all(
            as_text(v) == t.removesuffix(".0") for v, t in zip(values.tolist(), text, strict=True)
        ):
            whole = (values == values.round()).all() and np.abs(values).max() < 2**53
            return values.astype(np.int64) if whole else values
    return text


def _written(column: Any) -> list[str]:
    if isinstance(column, np.ndarray):
        return list(map(as_text, column.tolist()))
    return [_kept_as_text(as_text(cell)) for cell in column]


def _kept_as_text(cell: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    risky = cell.startswith(("\t", "\r")) or cell.lstrip().startswith(("=", "+", "-", "@"))
    return (
        f"'{cell}" if risky and cell != "-" and not LOOKS_NUMERIC.fullmatch(cell.strip()) else cell
    )
