"""A delimited text file as a header and rows of cells."""

import csv
import io
import re
from dataclasses import dataclass
from itertools import islice, pairwise, zip_longest
from pathlib import Path

from vgmm_numpyro.data.table import column_labels

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "."})
LOOKS_NUMERIC = re.compile(r"[-+\u2212]?[.,]?\d+([,.'\u2019\s]\d{3})*([.,]\d*)?([eE][-+]?\d+)?")

_SEPARATORS = "\t;|, "
_LINES_TO_JUDGE_BY = 200


@dataclass(frozen=True)
class Records:
    header: list[str]
    columns: list[tuple[str, ...]]
    lines: list[int]
    """Where each row is in the file."""
    notes: list[str]


def read_records(path: Path, has_header: bool | None) -> Records:
    """Every row below the header, except wholly empty ones. A ragged row is an error."""
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise ValueError("this is not a UTF-8 text file; save it as CSV (UTF-8)")
    top = "".join(islice(io.StringIO(text), _LINES_TO_JUDGE_BY))
    separator = max(_SEPARATORS, key=lambda candidate: _merit(top, candidate))
    rows, lines = _split(text, separator)
    start = 0 if has_header is False else _first_data_row(rows) or int(has_header is True)
    if not any(map(_numbers_in, rows[start:])):
        raise ValueError("the file has no rows of numbers")

    if start:
        header = _names(rows[start - 1], rows[start])
        notes = [f"took line {lines[start - 1]} as the header"] * (
            start > 1 or _numbers_in(header) > 0
        )
    else:
        header = column_labels(None, len(rows[0]))
        notes = [f"found no header, so line {lines[0]} is data; --header says otherwise"]
    for row, line in zip(rows[start:], lines[start:], strict=True):
        if len(row) != len(header) and any(row[len(header) :] + header[len(row) :]):
            raise ValueError(
                f"line {line} has {len(row)} cells, but line {lines[max(start - 1, 0)]} has "
                f"{len(header)} (split at {separator!r}): {separator.join(row)[:60]!r}"
            )
    columns = list(zip_longest(*rows[start:], fillvalue=""))[: len(header)]
    return Records(header[: len(columns)], columns, lines[start:], notes)


def _merit(text: str, separator: str) -> tuple[int, bool, int]:
    """Spaces come last, because dates and words hold them."""
    numbers = [_numbers_in(row) for row in _split(text, separator)[0]]
    return 2 * sum(map(bool, numbers)) > len(numbers), separator != " ", sum(numbers)


def _names(header: list[str], first_row: list[str]) -> list[str]:
    names = [name.strip() for name in header]
    if names[0] == "#" and len(names) > len(first_row):  # NumPy's savetxt
        return names[1:]
    if len(names) + 1 == len(first_row) > 2 and first_row[0] == "1" and first_row[-1]:
        return ["", *names]  # R's write.table
    return names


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
        return int(len(rows) > 1 and _is_a_run(rows[0]) and not _is_a_run(rows[1]))
    filled = [sum(cell.strip().lower() not in MISSING for cell in row) for row in rows[:first]]
    header = max(range(first), key=lambda index: (filled[index], -numbers[index], index))
    # A row of numbers with a gap or a typo is no header. Reading it as data names the fault.
    whole = sum(cell.strip().isdecimal() for cell in rows[header])
    damaged = numbers[header] and (whole < numbers[header] or filled[header] == numbers[header])
    return header if damaged else header + 1


def _is_a_run(row: list[str]) -> bool:
    """Whether the row's numbers name columns: 0, 1, 2, ... or rising years."""
    run = [int(cell) for cell in row if cell.strip().isdecimal()]
    if len(run) < max(_numbers_in(row), 2):
        return False
    years = all(1800 <= early < late <= 2200 for early, late in pairwise(run))
    return years or run == list(range(len(run)))
