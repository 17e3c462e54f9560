"""A delimited text file as a header and rows of cells."""

import csv
import io
import re
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "."})
LOOKS_NUMERIC = re.compile(r"[-+\u2212]?[.,]?\d+(,\d{3})*([.,]\d*)?([eE][-+]?\d+)?")

_SEPARATORS = "\t;|, "
_LINES_TO_JUDGE_BY = 200


@dataclass(frozen=True)
class Records:
    header: list[str]
    rows: list[list[str]]
    lines: list[int]
    """Where each row is in the file."""
    notes: list[str]


def read_records(path: Path) -> Records:
    """Every row below the header, except wholly empty ones. A ragged row is an error."""
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise ValueError("this is not a UTF-8 text file; save it as CSV (UTF-8)")
    top = "".join(islice(io.StringIO(text), _LINES_TO_JUDGE_BY))
    separator = max(_SEPARATORS, key=lambda s: sum(map(_numbers_in, _split(top, s)[0])))
    rows, lines = _split(text, separator)
    if not any(map(_numbers_in, rows)):
        raise ValueError("the file has no rows of numbers")

    start = _first_data_row(rows)
    if start:
        header = [name.strip() for name in rows[start - 1]]
        notes = [f"skipped the text above the header on line {lines[start - 1]}"] * (start > 1)
    else:
        header = [f"x{index}" for index in range(len(rows[0]))]
        notes = [f"found no header, so line {lines[0]} is data"]
    for row, line in zip(rows[start:], lines[start:], strict=True):
        if len(row) != len(header) and any(row[len(header) :] + header[len(row) :]):
            raise ValueError(
                f"line {line} has {len(row)} cells, but line {lines[max(start - 1, 0)]} has "
                f"{len(header)} (split at {separator!r}): {separator.join(row)[:60]!r}"
            )
    return Records(header, rows[start:], lines[start:], notes)


def _split(text: str, separator: str) -> tuple[list[list[str]], list[int]]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows, lines, line = [], [], 1
    try:
        for row in reader:
            if reader.line_num > line and separator in row[-1] and row[-1].endswith("\n"):
                raise csv.Error("a quote is never closed")
            if "".join(row).strip():
                rows.append(row)
                lines.append(line)
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {line} is not valid CSV: {error}") from error
    return rows, lines


def _numbers_in(row: list[str]) -> int:
    return sum(LOOKS_NUMERIC.fullmatch(cell.strip()) is not None for cell in row)


def _first_data_row(rows: list[list[str]]) -> int:
    """The header is the fullest row above the first row of numbers."""
    numbers = [_numbers_in(row) for row in rows[:_LINES_TO_JUDGE_BY]]
    first = next((index for index, n in enumerate(numbers) if 2 * n > max(numbers)), 0)
    if first == 0:
        pandas_names = [str(index) for index in range(max(len(rows[0]), 2))]
        return int(rows[0] in (pandas_names, ["", *pandas_names[:-1]]))
    filled = [sum(cell.strip().lower() not in MISSING for cell in row) for row in rows[:first]]
    return max(range(first), key=lambda index: (filled[index], -numbers[index], index)) + 1
