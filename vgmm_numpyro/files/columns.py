"""A file's columns by name. None is left out, and no cell skipped, unannounced."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from vgmm_numpyro.data.table import Table
from vgmm_numpyro.errors import InputError
from vgmm_numpyro.files import cells
from vgmm_numpyro.files.formats import as_text
from vgmm_numpyro.files.layout import Sheet

_CELLS_TO_JUDGE_BY = 1000
_ROW_NUMBER_NAMES = {"", "#", "index", "no", "no.", "row", "rownames", "unnamed: 0"}
_AN_ID = re.compile(r"(?i:(^|[\W_])id)$|[a-z](ID|Id)$")
_SEVERAL_NUMBERS = re.compile(r"[-+]?[\d.,]+([ \t;|]+[-+]?[\d.,]+)+")


class Columns:
    """The rows that are not wholly empty."""

    def __init__(self, sheet: Sheet, decimal: str | None = None) -> None:
        self._decimal, self.used = decimal, set[int]()
        self.sheet, self.notes = sheet, list(sheet.notes)
        self.names = distinct([name or f"x{index}" for index, name in enumerate(sheet.header)])
        self.kept: Any = slice(None)
        if sheet.typed is not None:  # Rows of text were dropped before their header was found.
            gaps: Any = (
                np.isnan(column)
                if isinstance(column, np.ndarray)
                else list(map(cells.is_missing, column))
                for index, column in enumerate(sheet.columns)
                if index not in sheet.indices
            )
            self.kept = ~np.all(list(gaps), axis=0)

    def index(self, name: str) -> int:
        """Letter case is ignored if no name matches exactly."""
        matches = [j for j, other in enumerate(self.names) if other == name]
        matches = matches or [
            j for j, other in enumerate(self.names) if other.lower() == name.lower()
        ]
        if len(matches) != 1:
            problem, present = (
                "several columns are" if matches else "no column is",
                ", ".join(map(repr, self.names)),
            )
            raise InputError(f"{problem} named {name!r}; the file has {present}")
        return matches[0]

    def measurements(self, wanted: Sequence[str] | None, others: Sequence[str | None]) -> Table:
        """The `wanted` columns, or else all that hold measurements and have no other use."""
        taken = {self.index(name) for name in others if name is not None}
        if wanted:
            chosen = list(dict.fromkeys(map(self.index, wanted)))
        else:
            reasons = {j: self._why_left_out(j) for j in range(len(self.names)) if j not in taken}
            chosen = [j for j, reason in reasons.items() if not reason]
            self.notes += [
                f"left out {self.names[j]!r}: {why}" for j, why in reasons.items() if why
            ]
        if not chosen:
            raise InputError(f"no column holds measurements ({'; '.join(self.notes)})")
        values = np.column_stack([self.numbers(j) for j in chosen])
        if not len(values):
            raise InputError("the file has no rows of numbers")
        self.used = set(chosen)
        for column, name in ((self.sheet.columns[j], self.names[j]) for j in chosen):
            if not (
                isinstance(column, np.ndarray) or self._decimal_marks
            ) and cells.may_be_thousands(column):
                self.notes.append(f"took the points in {name!r} as decimal; see --decimal")
        if _is_sum_of_the_rest(values):
            rows = np.arange(len(self.sheet.lines))
            line = self.sheet.lines[rows[self.kept][-1]]
            self.notes.append(f"left out {self.sheet.line_word} {line}, the sum of the others")
            self.kept, values = np.isin(rows, rows[self.kept][:-1]), values[:-1]
        if gaps := int(np.isnan(values).sum()):
            self.notes.append(f"{gaps:,} of {values.size:,} values are missing")
        return Table(values, tuple(self.names[j] for j in chosen), has_gaps=gaps > 0)

    def numbers(self, index: int, counts: bool = False) -> np.ndarray:
        column = self.sheet.columns[index]
        try:
            if not isinstance(column, np.ndarray):
                column = cells.numbers(column, self._decimal_marks, self._decimal is not None)
            bad = np.zeros(len(column), bool)
            bad[self.kept] = (np.isinf(column) | (counts & ~(column >= 0)))[self.kept]
            if bad.any():
                raise cells.BadCell(
                    int(bad.argmax()), "a finite number is needed" + ", 0 or more" * counts
                )
        except cells.BadCell as error:
            raise self._at(error.row, index, str(error)) from None
        return column[self.kept]

    def text(self, index: int) -> list[str]:
        column = self.sheet.columns[index]
        column = column if self.sheet.typed is None else self.sheet.typed[index].to_pylist()
        return np.array(list(map(as_text, column)), object)[self.kept].tolist()

    def categories(self, name: str, unknown_allowed: bool) -> list[str | None]:
        """Labels may be unknown. A group must have a name, and "NA" is one."""
        index = self.index(name)
        found = [cell.strip() for cell in self.text(index)]
        if not unknown_allowed and "" in found:
            row = int(np.arange(len(self.sheet.lines))[self.kept][found.index("")])
            raise self._at(row, index, "every row needs a group")
        unknown = (
            {n for n in set(found) if n.lower() in cells.NO_LABEL} if unknown_allowed else set()
        )
        if unknown - {""}:
            self.notes.append(
                f"in {name!r}, took {', '.join(map(repr, sorted(unknown)))} as unknown"
            )
        if unknown:
            self.notes.append(f"{sum(each in unknown for each in found):,} rows have no label")
        spellings = Counter(each.lower() for each in set(found) - unknown)
        if alike := sorted(each for each in set(found) if spellings[each.lower()] > 1):
            self.notes.append(
                f"in {name!r}, letter case tells apart {', '.join(map(repr, alike[:8]))}"
            )
        return [None if each in unknown else each for each in found]

    @cached_property
    def _decimal_marks(self) -> set[str]:
        if self._decimal:
            return {self._decimal}
        texts = (
            c for c in self.sheet.columns if not isinstance(c, np.ndarray) and _mostly_numbers(c)
        )
        return set().union(*map(cells.decimal_marks, texts))

    def _at(self, row: int, index: int, problem: str) -> InputError:
        place = f"{self.sheet.line_word} {self.sheet.lines[row]}, column {self.names[index]!r}"
        return InputError(f"{place}: {problem}")

    def _why_left_out(self, index: int) -> str | None:
        column = self.sheet.columns[index]
        typed = isinstance(column, np.ndarray)
        if np.isnan(column).all() if typed else all(map(cells.is_missing, column)):
            return "it is empty"
        if index in self.sheet.indices:
            return "it is the frame's index"
        stray = self.sheet.has_header and not self.sheet.header[index] and not typed
        if stray and 10 * sum(not cells.is_missing(cell) for cell in column) < len(column):
            return "it has no name and few values"
        if not typed and not _mostly_numbers(column):
            if all(_SEVERAL_NUMBERS.fullmatch(cell) for cell in _some_filled(column)):
                raise self._at(0, index, "it holds several numbers; pass --separator or --columns")
            return f"it holds text, such as {_some_filled(column)[0][:30]!r}"
        return "it numbers the rows" if len(self.names) > 1 and self._numbers_rows(index) else None

    def _numbers_rows(self, index: int) -> bool:
        """Whether it counts from 0 or 1, in any order and with few holes, or is named for that."""
        column, name = self.sheet.columns[index], self.sheet.header[index]
        if not isinstance(column, np.ndarray) and not all(c.strip().isdecimal() for c in column):
            return False
        values = np.array(column, dtype=np.float64)
        if (values != values.round()).any():
            return False
        if _AN_ID.search(name):
            return True
        named = self.sheet.has_header and name.lower() in _ROW_NUMBER_NAMES
        from_one = 0 <= values.min() <= 1 and values.max() <= 1.1 * len(values)
        in_turn = len(self.names) > 2 and (np.diff(values) == 1).all()
        return len(np.unique(values)) == len(values) and bool(
            named or (len(values) > 3 and (from_one or in_turn))
        )


def _is_sum_of_the_rest(values: np.ndarray) -> bool:
    """Whether the last row is a total, in every column where it has a value."""
    known, rest = ~np.isnan(values[-1]), np.nan_to_num(values[:-1])
    if len(rest) < 4 or not (np.abs(values[-1]) > 2 * np.abs(rest).max(0)).any():
        return False
    return bool(np.allclose(values[-1, known], rest.sum(0)[known], rtol=1e-3, atol=0))


def _some_filled(column: Sequence[str]) -> list[str]:
    spaced = column[:: len(column) // _CELLS_TO_JUDGE_BY + 1]
    filled = [cell.strip() for cell in spaced if not cells.is_missing(cell)]
    return filled or [cell.strip() for cell in column if not cells.is_missing(cell)]


def _mostly_numbers(column: Sequence[str]) -> bool:
    filled = _some_filled(column)
    return 2 * cells.count_numbers(filled) >= len(filled)


def distinct(names: list[str]) -> list[str]:
    """A name that is taken gets a number."""
    taken: dict[str, None] = {}
    for name in names:
        options = (name if n == 1 else f"{name}_{n}" for n in range(1, len(names) + 2))
        taken[next(option for option in options if option not in taken)] = None
    return list(taken)
