"""Reading what a command is given."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from vgmm_numpyro.data.table import Table
from vgmm_numpyro.errors import InputError
from vgmm_numpyro.io.tables.columns import categories
from vgmm_numpyro.io.tables.formats import read_sheet
from vgmm_numpyro.io.tables.rows import data_in
from vgmm_numpyro.io.tables.sheet import Sheet


def tell(message: str) -> None:
    print(f"vgmm: {message}", file=sys.stderr)


@contextmanager
def reading(options: Namespace) -> Iterator[tuple[Sheet, list[str]]]:
    """The file's columns, and a list for notes that are told at the end. Errors name the file."""
    piped, path, notes = options.file == "-", Path(options.file), list[str]()
    source = sys.stdin.buffer.read() if piped else path if path.is_dir() else path.read_bytes()
    try:
        yield read_sheet(source, options, notes), notes
    except InputError as error:
        raise InputError(f"{'standard input' if piped else options.file}: {error}") from error
    for note in notes:
        tell(note)


def rows_to_fit(options: Namespace) -> tuple[Table, dict[str, Any]]:
    """The measurements, and the keywords that say more of each row."""
    keywords: dict[str, Any] = {}
    with reading(options) as (sheet, notes):
        rows, numbers = data_in(sheet, options.columns, options, notes)
        if options.weights is not None:
            weights = keywords["sample_weight"] = numbers[name := sheet.find(options.weights)]
            for row in rows[~(weights >= 0)][:1]:
                raise sheet.error(row, name, "is no weight; a finite number is needed, 0 or more")
            if name not in map(sheet.find, options.columns or ()):
                del numbers[name]
        for keyword in ("groups", "labels"):
            if (name := getattr(options, keyword)) is not None:
                name, unknown_allowed = sheet.find(name), keyword == "labels"
                keywords[keyword] = categories(sheet, name, rows, notes, unknown_allowed)
        return table_of(numbers, notes), keywords


def table_of(numbers: dict[str, np.ndarray], notes: list[str]) -> Table:
    values = np.column_stack(list(numbers.values()))
    if (gaps := np.isnan(values)).any():
        notes.append(f"{gaps.sum():,} of {values.size:,} values are missing")
    if empty := gaps.all(1).sum():
        notes.append(f"{empty:,} of the rows have no values in these columns")
    return Table(values, tuple(numbers), has_gaps=bool(gaps.any()))
