"""The numeric columns of a file. No column is left out, and no cell skipped, unannounced."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from vgmm_numpyro.cli.records import LOOKS_NUMERIC, MISSING, Records, read_records
from vgmm_numpyro.data.table import Table

_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_POINTED = re.compile(r"[1-9]\d?\.\d{3}")
_CELLS_TO_JUDGE_BY = 1000


def read_table(
    path: Path, wanted: Sequence[str] | None = None, has_header: bool | None = None
) -> tuple[Table, list[str]]:
    """The `wanted` columns, or else all that hold measurements, and notes on what was left out."""
    records = read_records(path, has_header)
    columns = records.columns
    names = [name or f"x{index}" for index, name in enumerate(records.header)]
    notes = list(records.notes)
    if wanted:
        chosen = [_index_of(name, names) for name in wanted]
    else:
        reasons = [_why_left_out(records, index, cells) for index, cells in enumerate(columns)]
        chosen = [index for index, reason in enumerate(reasons) if not reason]
        notes += [f"left out {n!r}: {why}" for n, why in zip(names, reasons, strict=True) if why]
    if not chosen:
        raise ValueError(f"no column holds measurements ({'; '.join(notes)})")
    decimal_comma = any(_proves_decimal_comma(columns[index]) for index in chosen)
    values = [_parsed(columns[j], names[j], records.lines, decimal_comma) for j in chosen]
    return Table(np.array(values).T, tuple(names[index] for index in chosen)), notes


def _index_of(name: str, names: list[str]) -> int:
    matches = [index for index, other in enumerate(names) if other == name]
    matches = matches or [j for j, other in enumerate(names) if other.lower() == name.lower()]
    if len(matches) != 1:
        problem = "several columns are" if matches else "no column is"
        raise ValueError(f"{problem} named {name!r}; the file has {', '.join(map(repr, names))}")
    return matches[0]


def _why_left_out(records: Records, index: int, cells: Sequence[str]) -> str | None:
    filled = [cell.strip() for cell in cells[:: len(cells) // _CELLS_TO_JUDGE_BY + 1]]
    filled = [cell for cell in filled if cell.lower() not in MISSING]
    if not filled and all(cell.strip().lower() in MISSING for cell in cells):
        return "it is empty"
    if 2 * sum(LOOKS_NUMERIC.fullmatch(cell) is not None for cell in filled) < len(filled):
        return "it holds text"
    if len(records.header) > 1 and (_counts_rows(cells) or not (index or records.header[0])):
        return "it numbers the rows"
    return None


def _counts_rows(cells: Sequence[str]) -> bool:
    return len(cells) > 3 and any(
        all(cell.strip() == str(number) for number, cell in enumerate(cells, first))
        for first in (0, 1)
    )


def _proves_decimal_comma(cells: Sequence[str]) -> bool:
    """Whether commas are the column's decimal mark. "1,234" alone could be either."""
    text = "".join(cells)
    if "," not in text or "." in text:
        return False
    return any("," in cell and not _MAYBE_THOUSANDS.fullmatch(cell.strip()) for cell in cells)


def _point_of_thousands(cells: Sequence[str], values: np.ndarray) -> int | None:
    """A row like "1.025" in a column whose other values are all hundreds, like "980"."""
    hundreds = (values >= 100) & (values < 1000) & (values == np.round(values))
    others = np.flatnonzero(~hundreds).tolist()
    if 0 < len(others) < len(values) and all(
        _POINTED.fullmatch(cells[row].strip()) for row in others
    ):
        return int(others[0])
    return None


def _parsed(cells: Sequence[str], name: str, lines: list[int], decimal_comma: bool) -> np.ndarray:
    # Swapping the marks makes a point among decimal commas an error, not a wrong number.
    spelling = str.maketrans(",.\u2212", ".,-" if decimal_comma else ",.-")

    def number(cell: str) -> float:
        try:
            return float(cell.translate(spelling))
        except ValueError:
            return np.nan

    values = np.fromiter(map(number, cells), np.float64, len(cells))
    if not decimal_comma and (suspect := _point_of_thousands(cells, values)) is not None:
        values[suspect] = np.nan
    if not (finite := np.isfinite(values)).all():
        row = int(finite.argmin())
        cell = cells[row].strip()
        if cell.lower() in MISSING:
            problem = "is a missing value; drop or fill its row, or choose others with --columns"
        elif LOOKS_NUMERIC.fullmatch(cell) and np.isnan(values[row]):
            problem = "is ambiguous; save the file with one decimal mark and no thousands separator"
        else:
            problem = "is not a finite number"
        raise ValueError(f"line {lines[row]}, column {name!r}: {cell[:40]!r} {problem}")
    return values
