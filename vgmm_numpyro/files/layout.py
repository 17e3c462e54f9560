"""Where the header and the data are, among a file's rows of cells."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, zip_longest
from typing import Any

from vgmm_numpyro.files.cells import count_numbers, is_missing

_ROWS_TO_JUDGE_BY = 200
_UNIT = re.compile(r"[^\d\s.,+-][^\d.,]{0,4}[23]?")


@dataclass(frozen=True)
class Grid:
    rows: list[list[str]]
    lines: list[int]
    notes: list[str]
    separator: str | None = None
    """None in a workbook."""


@dataclass(frozen=True)
class Sheet:
    header: list[str]
    """A column without a name has ""."""
    columns: list[Any]
    """Each is a sequence of text, or an array of numbers."""
    lines: Sequence[int]
    """Where each row is in the file."""
    notes: list[str]
    line_word: str = "line"
    typed: list[Any] | None = None
    """A Parquet file's own columns."""
    has_header: bool = True


def laid_out(grid: Grid, has_header: bool | None) -> Sheet:
    """Every row below the header, except empty ones. A ragged row is an error."""
    word = "line" if grid.separator else "row"
    filled = [index for index, row in enumerate(grid.rows) if not all(map(is_missing, row))]
    rows, lines = [grid.rows[i] for i in filled], [grid.lines[i] for i in filled]
    if not any(map(count_numbers, rows)):
        raise ValueError("the file has no rows of numbers")
    header, start = (None, 0) if has_header is False else _header_and_start(rows)
    if has_header and header is None:
        header, start = start, start + 1
    stop = _end_of_data(rows, start)
    if start >= stop:
        raise ValueError("the file has no rows of numbers")

    notes = list(grid.notes)
    if header is None:
        names = [""] * len(rows[start])
        notes.append(f"found no header, so {word} {lines[start]} is data; --header says otherwise")
    else:
        names = _names(rows[header], rows[start])
        if start > 1 or count_numbers(names):
            notes.append(
                f"took {word} {lines[header]} as the header, and {lines[start]} on as data"
            )
    if stop < len(rows):
        notes.append(f"left out the footnote from {word} {lines[stop]} on")
    first_line = lines[start if header is None else header]
    rows, lines = rows[start:stop], lines[start:stop]
    for row, line in zip(rows, lines, strict=True):
        if len(row) != len(names) and (
            header is None or any(row[len(names) :] + names[len(row) :])
        ):
            raise ValueError(
                f"line {line} has {len(row)} cells, but line {first_line} has {len(names)} "
                f"(split at {grid.separator!r}): {str(grid.separator).join(row)[:60]!r}"
            )
    columns = list(zip_longest(*rows, fillvalue=""))[: len(names)]
    return Sheet(names[: len(columns)], columns, lines, notes, word, None, header is not None)


def _names(header: list[str], first_row: list[str]) -> list[str]:
    names = [name.strip() for name in header]
    if names[0] == "#" and len(names) > len(first_row):  # NumPy's savetxt
        return names[1:]
    if len(names) + 1 == len(first_row) > 2 and first_row[0] == "1" and first_row[-1]:
        return ["", *names]  # R's write.table
    return [names[0].removeprefix("# "), *names[1:]]


def _header_and_start(rows: list[list[str]]) -> tuple[int | None, int]:
    """The header is the row that best names the columns of numbers below it."""
    top = rows[:_ROWS_TO_JUDGE_BY]
    counts = list(map(count_numbers, top))
    first = next((index for index, n in enumerate(counts) if 2 * n > max(counts)), 0)
    if len(rows) > first + 1 and _is_a_run(rows[first]) and not _is_a_run(rows[first + 1]):
        return first, first + 1
    by_column = list(zip_longest(*top[first:], fillvalue=""))
    numeric = [j for j, cells in enumerate(by_column) if 2 * count_numbers(cells) > _filled(cells)]

    def cells_over_numbers(index: int) -> list[str]:
        return [rows[index][j].strip() for j in numeric if j < len(rows[index])]

    def merit(index: int) -> tuple[int, int, int]:
        """Of two rows that name as much, the later is the header, unless it holds units."""
        names = {cell.strip() for cell in rows[index] if not is_missing(cell)}
        return (
            len(names),
            -counts[index],
            -sum(_is_a_unit(n) + n.endswith((")", "]")) for n in names),
        )

    header = max(reversed(range(first)), key=merit, default=None)
    if header is None:
        return None, 0
    own = cells_over_numbers(header)
    # A row of numbers with a gap or a typo is no header. Reading it as data names the fault.
    whole = sum(cell.isdecimal() for cell in own)
    if (n := count_numbers(own)) and (whole < n or _filled(own) == n):
        return None, header
    sparse = 2 * _filled(rows[header]) <= len(by_column) and _filled(own) < len(numeric)
    # One name over two cells may be a column of decimal commas. As a header, it is refused.
    if sparse and len(numeric) > 1 and (len(rows[header]), len(by_column)) != (1, 2):
        return None, header + (_filled(own) > 0)  # A title, or a row with only a label.
    below = cells_over_numbers(header + 1)
    units = _filled(below) > 0 and all(_is_a_unit(cell) or not cell for cell in below)
    return header, header + 1 + units


def _is_a_unit(cell: str) -> bool:
    """Such as "mm" or "(kg/m2)"."""
    bracketed = cell[:1] + cell[-1:] in ("()", "[]")
    return bracketed or (_UNIT.fullmatch(cell) is not None and not is_missing(cell))


def _filled(cells: Sequence[str]) -> int:
    return sum(not is_missing(cell) for cell in cells)


def _end_of_data(rows: list[list[str]], start: int) -> int:
    """A footnote is some words in the first cell alone, below all the data."""
    stop = len(rows)
    while stop > start + 1 and _filled(last := rows[stop - 1]) == 1:
        words = last[0].split()
        if len(words) < 2 or count_numbers(words) == len(words) or len(rows[start]) == 1:
            break
        if len(last) == len(rows[start]) and not count_numbers(rows[start][:1]):
            break  # It may be a name whose values are all missing.
        stop -= 1
    return stop


def _is_a_run(row: list[str]) -> bool:
    """Whether the row's numbers name columns: 0, 1, 2, ... or rising years."""
    run = [int(cell) for cell in row if cell.strip().isdecimal()]
    if len(run) < max(count_numbers(row), 2):
        return False
    years = all(1800 <= early < late <= 2200 for early, late in pairwise(run))
    return years or run == list(range(len(run)))
