"""A file's columns, before anything is decided about them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from vgmm_numpyro.errors import InputError
from vgmm_numpyro.io.tables.cells import Number, arrow_text, as_text, is_missing, number

_TO_ONES = str.maketrans("23456789", "11111111")


@dataclass
class Column:
    header: str
    text: list[str]
    stored: np.ndarray
    """The numbers that the file holds as such, whose text is "". Elsewhere it is NaN."""
    left_out: str | None = None
    """Why it is not used unless it is asked for."""
    arrow: Any = None

    def __post_init__(self) -> None:
        # Cells are judged by shape, as there are few: "39.5" and "42.7" are both "11.1".
        # Zeros stay, for the sake of "0.125", which cannot be a thousand.
        self.shapes, self._codes = {"": len(self.text)}, np.zeros(len(self.text), int)
        if any(self.text):
            shapes = "\0".join(self.text).translate(_TO_ONES).replace("10", "11").split("\0")
            codes: dict[str, int] = defaultdict(count().__next__)
            self._codes = np.fromiter(map(codes.__getitem__, shapes), int, len(shapes))
            self.shapes = dict(zip(codes, np.bincount(self._codes).tolist(), strict=True))
        self.numbers = {shape: each for shape in self.shapes if (each := number(shape))}
        self.gaps = self.where(filter(is_missing, self.shapes)) & np.isnan(self.stored)

    def where(self, shapes: Iterable[str]) -> np.ndarray:
        """Which rows have one of these shapes."""
        return np.fromiter(map(set(shapes).__contains__, self.shapes), bool)[self._codes]

    def tally(self, key: Callable[[Number], Any]) -> Counter[Any]:
        """How many of the numbers in its text have each value of a key."""
        counts: Counter[Any] = Counter()
        for shape, each in self.numbers.items():
            counts[key(each)] += self.shapes[shape]
        return counts

    def count(self, test: Callable[[Number], Any]) -> int:
        return self.tally(lambda each: bool(test(each)))[True]

    def cells(self, rows: Any) -> list[str]:
        """The text of some rows, given in rising order."""
        if self.arrow is not None:  # A float would lose the last digits of a long whole number.
            span = arrow_text(self.arrow[rows[0] : rows[-1] + 1])
            return [span[row] for row in np.subtract(rows, rows[0]).tolist()]
        return [self.text[row] or as_text(self.stored[row].item()) for row in rows]


class Sheet:
    """Columns by name, with the line or row of the file that each of their rows is on."""

    def __init__(self, columns: list[Column], lines: np.ndarray, separator: str | None) -> None:
        names = distinct([column.header or f"x{index}" for index, column in enumerate(columns)])
        self.columns, self.lines = dict(zip(names, columns, strict=True)), lines
        self.separator, self.line_word = separator, "line" if separator else "row"
        self.has_header = any(column.header for column in columns)

    def find(self, name: str) -> str:
        """The column's own name. Letter case is ignored if no name matches exactly."""
        alike = [other for other in self.columns if other.lower() == name.lower()]
        if name not in alike and len(alike) != 1:
            problem = "several columns are" if alike else "no column is"
            raise InputError(f"{problem} named {name!r}; the file has {list(self.columns)}")
        return name if name in alike else alike[0]

    def places(self, rows: Any) -> str:
        lines = self.lines[rows]
        return f"{self.line_word}{'s' * (len(lines) > 1)} {', '.join(map(str, lines))}"

    def error(self, row: int, name: str, problem: str) -> InputError:
        cell = self.columns[name].cells([row])[0].strip()[:40]
        return InputError(f"{self.places([row])}, column {name!r}: {cell!r} {problem}")


def distinct(names: list[str]) -> list[str]:
    """A name that is taken gets a number."""
    taken: dict[str, None] = {}
    for name in names:
        options = (name if n == 1 else f"{name}_{n}" for n in range(1, len(names) + 2))
        taken[next(option for option in options if option not in taken)] = None
    return list(taken)
