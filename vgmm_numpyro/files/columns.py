"""A file's columns by name. None is left out, and no cell skipped, unannounced."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from vgmm_numpyro.data.table import Table
from vgmm_numpyro.files import cells
from vgmm_numpyro.files.formats import as_text
from vgmm_numpyro.files.layout import Sheet

_CELLS_TO_JUDGE_BY = 1000
_ROW_NUMBER_NAMES = {"", "#", "id", "index", "no", "no.", "row", "rownames", "unnamed: 0"}
_SEVERAL_NUMBERS = re.compile(r"[-+]?[\d.,]+([ \t;|]+[-+]?[\d.,]+)+")


class Columns:
    """The rows that are not wholly empty."""

    def __init__(self, sheet: Sheet) -> None:
        self.sheet, self.notes = sheet, list(sheet.notes)
        self.names = distinct([name or f"x{index}" for index, name in enumerate(sheet.header)])
        self.kept: Any = slice(None)
        if sheet.typed is not None:  # Rows of text were dropped before their header was found.
            gaps: Any = (
                np.isnan(column)
                if isinstance(column, np.ndarray)
                else list(map(cells.is_missing, column))
                for column, name in zip(sheet.columns, sheet.header, strict=True)
                if name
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
            raise ValueError(f"{problem} named {name!r}; the file has {present}")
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
            raise ValueError(f"no column holds measurements ({'; '.join(self.notes)})")
        values = np.column_stack([self.numbers(j) for j in chosen])
        if not len(values):
            raise ValueError("the file has no rows of numbers")
        if gaps := int(np.isnan(values).sum()):
            self.notes.append(f"{gaps:,} of {values.size:,} values are missing")
        return Table(values, tuple(self.names[j] for j in chosen), has_gaps=gaps > 0)

    def numbers(self, index: int, complete: bool = False) -> np.ndarray:
        column = self.sheet.columns[index]
        try:
            if not isinstance(column, np.ndarray):
                column = cells.numbers(column, self._decimal_marks)
            bad = np.zeros(len(column), bool)
            bad[self.kept] = (np.isinf(column) | (complete & np.isnan(column)))[self.kept]
            if bad.any():
                raise cells.BadCell(int(bad.argmax()), "a finite number is needed")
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
        spellings = Counter(each.lower() for each in set(found) - unknown)
        if alike := sorted(each for each in set(found) if spellings[each.lower()] > 1):
            self.notes.append(
                f"in {name!r}, letter case tells apart {', '.join(map(repr, alike[:8]))}"
            )
        return [None if each in unknown else each for each in found]

    @cached_property
    def _decimal_marks(self) -> set[str]:
        texts = (
            c for c in self.sheet.columns if not isinstance(c, np.ndarray) and _mostly_numbers(c)
        )
        return set().union(*map(cells.decimal_marks, texts))

    def _at(self, row: int, index: int, problem: str) -> ValueError:
        place = f"{self.sheet.line_word} {self.sheet.lines[row]}, column {self.names[index]!r}"
        return ValueError(f"{place}: {problem}")

    def _why_left_out(self, index: int) -> str | None:
        column = self.sheet.columns[index]
        typed = isinstance(column, np.ndarray)
        if np.isnan(column).all() if typed else all(map(cells.is_missing, column)):
            return "it is empty"
        if not typed and not _mostly_numbers(column):
            if all(_SEVERAL_NUMBERS.fullmatch(cell) for cell in _some_filled(column)):
                raise self._at(0, index, "it holds several numbers; pass --separator or --columns")
            return f"it holds text, such as {_some_filled(column)[0][:30]!r}"
        return "it numbers the rows" if len(self.names) > 1 and self._numbers_rows(index) else None

    def _numbers_rows(self, index: int) -> bool:
        """Whether it counts from 0 or 1, in any order and with few holes, or is named for that."""
        column, name = self.sheet.columns[index], self.sheet.header[index].lower()
        if not isinstance(column, np.ndarray) and not all(c.strip().isdecimal() for c in column):
            return False
        values = np.array(column, dtype=np.float64)
        if (values != values.round()).any() or len(np.unique(values)) < len(values):
            return False
        named = self.sheet.has_header and name in _ROW_NUMBER_NAMES
        return named or (
            len(values) > 3 and 0 <= values.min() <= 1 and values.max() <= 1.1 * len(values)
        )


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
