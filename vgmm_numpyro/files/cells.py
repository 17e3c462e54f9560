"""What a cell of text means."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache

import numpy as np

from vgmm_numpyro.errors import InputError

# A class may well be called "none" or "-", but not one of these.
NO_LABEL = frozenset({"", "na", "n/a", "#n/a", "#na", "<na>", "nan", "null", "?", "\\n"})
MISSING = NO_LABEL | {"none", "nil", "missing", "n.a.", "-", "--", "\u2013", "\u2014", ".", ".."}
LOOKS_NUMERIC = re.compile(r"[-+\u2212]?[.,]?\d+([,.'\u2019\s]\d{3})*([.,]\d*)?([eE][-+]?\d+)?")

_POINTED = re.compile(r"-?[1-9]\d?\.\d{3}")


class BadCell(InputError):
    def __init__(self, row: int, problem: str) -> None:
        super().__init__(problem)
        self.row = row


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING


def may_be_thousands(cells: Sequence[str]) -> bool:
    """Whether every value is like "3.750"."""
    return all(_grouped(".", ",").fullmatch(cell.strip()) or is_missing(cell) for cell in cells)


def count_numbers(cells: Sequence[str]) -> int:
    return sum(LOOKS_NUMERIC.fullmatch(cell.strip()) is not None for cell in cells)


def decimal_marks(cells: Sequence[str]) -> set[str]:
    """Those of "." and "," that some cell shows to be a decimal mark. "1,234" shows neither."""
    text, marks = "".join(cells), set()
    for mark, other in (".,", ",."):
        numbers = (cell.strip() for cell in cells if mark in cell and not is_missing(cell))
        if mark in text and any(not _grouped(mark, other).fullmatch(cell) for cell in numbers):
            marks.add(mark)
    return marks


def numbers(cells: Sequence[str], marks: set[str], declared: bool) -> np.ndarray:
    """NaN where a value is missing. Any other cell that is not plainly a number is a `BadCell`.

    `marks` holds the `decimal_marks` of the whole file, or the one that the user `declared`.
    """
    decimal_comma = marks == {","}
    # Spaces and apostrophes can only part thousands. A point does only beside a decimal comma.
    thousands = (
        ","
        if marks == {"."}
        else "."
        if decimal_comma and (declared or "," in "".join(cells))
        else ""
    )
    grouped = _grouped(f"{thousands}'\u2019 \xa0\u202f", "," if decimal_comma else ".")
    # Swapping the marks makes a point among decimal commas an error, not a wrong number.
    spelling = str.maketrans(",.\u2212_", ".,-?" if decimal_comma else ",.-?")
    text = "\0".join(cells).translate(spelling)
    values = np.fromiter(map(_number, text.split("\0")), float, len(cells))
    for row in np.flatnonzero(~np.isfinite(values)).tolist():
        if match := grouped.fullmatch(cells[row].strip()):
            values[row] = float(match[0].replace(match["mark"], "").translate(spelling))
        elif not is_missing(cells[row]):
            raise _bad(cells, row)
    if (
        not (decimal_comma or declared)
        and (suspect := _point_of_thousands(cells, values)) is not None
    ):
        raise _bad(cells, suspect)
    return values


@cache
def _grouped(thousands: str, decimal: str) -> re.Pattern[str]:
    """A number whose thousands are parted by one of these characters."""
    groups = rf"(?P<mark>[{thousands}])\d{{3}}((?P=mark)\d{{3}})*"
    return re.compile(rf"[-+\u2212]?[1-9]\d{{0,2}}{groups}([{decimal}]\d*)?")


def _number(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return np.nan


def _bad(cells: Sequence[str], row: int) -> BadCell:
    cell, problem = cells[row].strip(), "is not a finite number"
    if LOOKS_NUMERIC.fullmatch(cell) and not np.isinf(_number(cell)):
        problem = "is ambiguous; pass --decimal, or save the file with no thousands separator"
    return BadCell(row, f"{cell[:40]!r} {problem}")


def _point_of_thousands(cells: Sequence[str], values: np.ndarray) -> int | None:
    """A row like "1.025" in a column whose other values are all hundreds, like "980"."""
    hundreds = (np.abs(values) >= 100) & (np.abs(values) < 1000) & (values == np.round(values))
    if not hundreds.any():
        return None
    others = np.flatnonzero(~hundreds & ~np.isnan(values)).tolist()
    pointed = others and all(_POINTED.fullmatch(cells[row].strip()) for row in others)
    return int(others[0]) if pointed else None
