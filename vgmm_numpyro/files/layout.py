"""Where the header and the data are, among a file's rows of cells."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, zip_longest
from typing import Any

from vgmm_numpyro.errors import InputError
from vgmm_numpyro.files.cells import count_numbers, is_missing

_ROWS_TO_JUDGE_BY = 200
_UNIT = re.compile(
    r"\(.*\)|\[.*\]|.*[%/\xb0].*|[kcm\xb5]?[gm][23]?|[mk]?l|in|ft|lbs?|pp[mb]|mph|hz"
    r"|deg(rees)?( [cf])?|s|secs?|seconds|mins?|minutes|hours|days|years",
    re.IGNORECASE,
)
_TOTAL = re.compile(r"((grand )?totals?|sum|mean|average|avg|median|sd|std|stdev):?", re.IGNORECASE)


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
    indices: frozenset[int] = frozenset()
    """The columns that were a pandas index."""


def laid_out(grid: Grid, has_header: bool | None) -> Sheet:
    """Every row below the header, except empty ones. A ragged row is an error."""
    word = "line" if grid.separator else "row"
    filled = [index for index, row in enumerate(grid.rows) if not all(map(is_missing, row))]
    rows, lines = [grid.rows[i] for i in filled], [grid.lines[i] for i in filled]
    if not any(map(count_numbers, rows)):
        raise InputError("the file has no rows of numbers")
    header, start = (None, 0) if has_header is False else _header_and_start(rows)
    if has_header and header is None:
        header, start = start, start + 1
    stop = _end_of_data(rows, start)
    if start >= stop:
        raise InputError("the file has no rows of numbers")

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
        notes.append(f"left out the totals or footnote from {word} {lines[stop]} on")
    first_line = lines[start if header is None else header]
    rows, lines = rows[start:stop], lines[start:stop]
    for row, line in zip(rows, lines, strict=True):
        if len(row) != len(names) and (
            header is None or any(row[len(names) :] + names[len(row) :])
        ):
            raise InputError(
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
    numeric = [
        j
        for j, cells in enumerate(by_column)
        if count_numbers(cells) > max(_filled(cells) / 2, len(cells) / 10)
    ]

    def cells_over_numbers(index: int) -> list[str]:
        return [rows[index][j].strip() for j in numeric if j < len(rows[index])]

    def merit(index: int) -> tuple[int, int, int]:
        """Of two rows that name as much, the later is the header, unless it holds units."""
        names = {cell.strip() for cell in rows[index] if not is_missing(cell)}
        return (
            len(names),
            -counts[index],
            -sum(bool(_UNIT.fullmatch(n)) for n in names),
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
    units = (
        header + 1 < first
        and _filled(below) > 0
        and all(_UNIT.fullmatch(cell) or not re.search(r"\d", cell) for cell in below)
    )
    return header, header + 1 + units


def _filled(cells: Sequence[str]) -> int:
    return sum(not is_missing(cell) for cell in cells)


def _end_of_data(rows: list[list[str]], start: int) -> int:
    """Below the data there may be rows of totals, and footnotes of some words in one cell."""
    stop, first = len(rows), rows[start]
    leftmost = next(j for j, cell in enumerate(first) if not is_missing(cell))
    while stop > start + 1:
        last = {j: cell.strip() for j, cell in enumerate(rows[stop - 1]) if not is_missing(cell)}
        # A word that the data use too is a label.
        total = any(
            _TOTAL.fullmatch(cell)
            and not any(row[j : j + 1] == [rows[stop - 1][j]] for row in rows[start : stop - 1])
            for j, cell in last.items()
        )
        words = next(iter(last.values())).split()
        footnote = (
            len(last) == 1 < len(words) and count_numbers(words) < len(words) and len(first) > 1
        )
        # Under a column of names, it may be a name whose values are all missing.
        placed = (
            len(rows[stop - 1]) < len(first)
            or min(last) < leftmost
            or count_numbers(first[min(last) :][:1])
        )
        if not (total or (footnote and placed and min(last) <= leftmost)):
            break
        stop -= 1
    return stop


def _is_a_run(row: list[str]) -> bool:
    """Whether the row's numbers name columns: 0, 1, 2, ... or rising years."""
    run = [int(cell) for cell in row if cell.strip().isdecimal()]
    if len(run) < max(count_numbers(row), 2):
        return False
    years = all(1800 <= early < late <= 2200 for early, late in pairwise(run))
    return years or run == list(range(len(run)))
