"""Where the header is, among a file's rows of cells."""

import re
from argparse import Namespace
from collections.abc import Sequence
from itertools import islice, pairwise, zip_longest
from typing import Any

import numpy as np

from vgmm_numpyro.errors import InputError
from vgmm_numpyro.io.tables.cells import KNOWN_UNIT, as_text, is_footnote, is_missing, number
from vgmm_numpyro.io.tables.sheet import Column, Sheet
from vgmm_numpyro.io.tables.summaries import END_ROWS

_ROWS_TO_JUDGE_BY = 200
_UNIT = re.compile(rf"\(.*\)|\[.*\]|[^#]*[%/°].*|degrees.*|({KNOWN_UNIT.pattern})[23]?")


def laid_out(
    rows: list[Any], lines: Any, separator: str | None, options: Namespace, notes: list[str]
) -> Sheet:
    """Every row below the header. Cells are text, and in a workbook also floats."""
    word, texts = "line" if separator else "row", (list(map(as_text, row)) for row in rows)
    filled = dict(islice(((i, r) for i, r in enumerate(texts) if _filled(r)), _ROWS_TO_JUDGE_BY))
    top, places, header, start = list(filled.values()), list(filled), None, 0
    if top and options.header is not False:
        header, start = _header_and_start(top, options.columns or [])
    if options.header and header is None:
        header, start = start, start + 1
    if start >= len(top):
        raise InputError("the file has no rows of numbers")

    first, above = lines[places[start]], lines[places[start if header is None else header]]
    names = [""] * len(top[start]) if header is None else _names(top[header], top[start])
    if header is None:
        notes.append(f"found no header, so {word} {first} on is data; --header says otherwise")
    elif start > 1 or any(map(number, names)):
        notes.append(f"took {word} {above} as the header, and {first} on as data")
    begin = places[start - 1] + 1 if start else 0
    rows, lines, columns = rows[begin:], np.array(lines[begin : len(rows)]), []
    for index in np.flatnonzero(np.fromiter(map(len, rows), int) != len(names)):
        row, rows[index] = list(rows[index]), [*rows[index], *[""] * len(names)]
        spare = header is not None and not any(row[len(names) :] + names[len(row) :])
        if _filled(row) and not spare and not (len(rows) - index <= END_ROWS and is_footnote(row)):
            raise InputError(
                f"line {lines[index]} has {len(row)} cells, but line {above} has {len(names)} "
                f"(with --separator {separator!r}): {str(separator).join(row)[:60]!r}"
            )
    for j, name in enumerate(names):
        cells, stored = [row[j] for row in rows], np.full(len(rows), np.nan)
        if not separator:
            stored[:] = [cell if isinstance(cell, float) else np.nan for cell in cells]
            cells = ["" if isinstance(cell, float) else cell for cell in cells]
        columns.append(Column(name, cells, stored))
    return Sheet(columns, lines, separator)


def _names(header: list[str], first_row: list[str]) -> list[str]:
    names = [name.strip() for name in header]
    if names[0] == "#" and len(names) > len(first_row):  # NumPy's savetxt
        return names[1:]
    if len(names) + 1 == len(first_row) > 2 and first_row[0] == "1" and first_row[-1]:
        return ["", *names]  # R's write.table
    return [names[0].removeprefix("# "), *names[1:]]


def _header_and_start(rows: list[list[str]], named: Sequence[str]) -> tuple[int | None, int]:
    """The header is the row that best names the columns of numbers below it."""
    columns = list(zip_longest(*rows, fillvalue=""))
    is_number = np.array(list(map(_numbers_among, columns))).T
    counts = is_number.sum(1)
    first = int((2 * counts > counts.max()).argmax())
    width = max(map(len, rows[first:]))  # A title may be cut into more cells than this.
    numeric = [
        j
        for j, cells in enumerate(columns)
        if is_number[first:, j].sum() > max(_filled(cells[first:]) / 2, len(cells[first:]) / 10)
    ]

    def merit(index: int) -> tuple[int, ...]:
        """Of two rows that name as much, the later is the header, unless it holds units."""
        names = {cell.strip() for cell in rows[index][:width] if not is_missing(cell)}
        return len(names), -int(counts[index]), -sum(bool(_UNIT.fullmatch(n)) for n in names), index

    asked = {name.lower() for name in named if not number(name)}
    known = [i for i, row in enumerate(rows) if asked <= {cell.strip().lower() for cell in row}]
    if asked and known:
        header = max((i for i in known if i <= max(first, known[0])), key=merit)
    elif len(rows) > first + 1 and _is_a_run(rows[first]) and not _is_a_run(rows[first + 1]):
        return first, first + 1
    else:
        header = max(range(first or 1), key=merit)
        own = [columns[j][header].strip() for j in numeric]
        # A row of numbers with a gap or a typo is no header. Reading it as data names the fault.
        n, whole = is_number[header, numeric].sum(), sum(map(str.isdecimal, own))
        if (counts[0] and not first) or (n and (whole < n or _filled(own) == n)):
            return None, header
        if 2 * _filled(rows[header]) <= len(columns) and 1 < len(numeric) > _filled(own):
            return None, header + (_filled(own) > 0)  # A title, or a row with only a label.
    below = [cell.strip() for j in numeric for cell in columns[j][header + 1 : header + 2]]
    units = all(_UNIT.fullmatch(c) or not re.search(r"[\d#<>]", c) for c in below)
    return header, header + 1 + (units and _filled(below) > 0 and not any(map(number, below)))


def _numbers_among(cells: Sequence[str]) -> list[bool]:
    """A cell like "400 nm" is a name, unless most numbers in its column have that unit."""
    units = [each.unit if each else None for each in map(number, cells)]
    usual = max(dict.fromkeys(u for u in units[::-1] if u is not None), key=units.count, default="")
    return [unit in ("", usual) for unit in units]


def _filled(cells: Sequence[str]) -> int:
    return sum(not is_missing(cell) for cell in cells)


def _is_a_run(row: list[str]) -> bool:
    """Whether the row's numbers name columns: 0, 1, 2, ... or rising years."""
    run = [int(cell) for cell in row if cell.strip().isdecimal()]
    if len(run) < max(sum(map(bool, map(number, row))), 2):
        return False
    years = all(1800 <= early < late <= 2200 for early, late in pairwise(run))
    return years or run == list(range(len(run)))
