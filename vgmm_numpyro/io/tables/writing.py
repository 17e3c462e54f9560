"""A file's rows with columns added, as CSV or Parquet."""

import contextlib
import csv
import io
from typing import IO, Any

import numpy as np

from vgmm_numpyro.io.tables.cells import as_text, number
from vgmm_numpyro.io.tables.sheet import Column


def write_csv(file: IO[bytes], columns: dict[str, Any], rows: np.ndarray) -> None:
    """Each column is a `Column` to take these rows of, an array of numbers or a list of text."""
    cells = (each.cells(rows) if isinstance(each, Column) else each for each in columns.values())
    text = io.TextIOWrapper(file, "utf-8", newline="")
    csv.writer(text).writerows([_written(list(columns)), *zip(*map(_written, cells), strict=True)])
    text.detach()


def write_parquet(file: IO[bytes], columns: dict[str, Any], rows: np.ndarray) -> None:
    import pyarrow
    import pyarrow.parquet

    def typed(column: Any) -> Any:
        if not isinstance(column, Column):
            return pyarrow.array(column, from_pandas=True)
        if column.arrow is not None:  # Arrow cannot filter every type, but it can slice them.
            runs = np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1)
            return pyarrow.chunked_array(
                [c for r in runs for c in column.arrow[r[0] : r[-1] + 1].chunks]
            )
        text = column.cells(rows)  # It stays text, unless that is how its numbers print.
        for kind in (int, float):
            with contextlib.suppress(ValueError, OverflowError):
                values = [kind(cell) if cell else None for cell in text]
                if list(map(as_text, values)) == [cell.removesuffix(".0") for cell in text]:
                    return pyarrow.array(values)
        return text

    pyarrow.parquet.write_table(pyarrow.table({n: typed(c) for n, c in columns.items()}), file)


def _written(column: Any) -> list[str]:
    is_array = isinstance(column, np.ndarray)
    return list(map(as_text, column.tolist()) if is_array else map(_kept_as_text, column))


def _kept_as_text(cell: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    risky = cell.startswith(("\t", "\r")) or cell.lstrip().startswith(("=", "+", "-", "@"))
    is_plain = risky and (cell == "-" or ((each := number(cell)) and not each.unit))
    return f"'{cell}" if risky and not is_plain else cell
