"""A column's numbers, and whether "1,234" in it is a decimal or a thousand."""

import re
from collections import Counter
from itertools import compress

import numpy as np

from vgmm_numpyro.io.tables.cells import SPACES
from vgmm_numpyro.io.tables.sheet import Column, Sheet

_OWN_CELLS = 2  # One cell that shows a mark may be a typo.
_OWN_SHARE = 0.05  # With three decimals and no trailing zeros, a tenth of the cells show it.
_BORROWED_CELLS = 5
_USUAL_MARK: dict[str | None, str] = {",": ".", ";": ","}  # By separator


def read_numbers(
    sheet: Sheet, names: list[str], decimal: str | None, notes: list[str]
) -> dict[str, np.ndarray]:
    """Each column's values, with NaN for a gap and infinity for a cell that cannot be read.

    A cell such as "3,6" shows the decimal mark. One such as "1,234" is in doubt, and is read only
    if the mark is settled.
    """
    shown = {name: _marks_shown(sheet.columns[name]) for name in names}
    everywhere, numbers = sum(shown.values(), Counter[str]()), {}
    for name, own in shown.items():
        column = sheet.columns[name]
        doubts = column.tally(lambda each: each.doubt)
        mark, doubt = _commoner(own), _commoner(doubts)
        if decimal or not doubts[doubt]:
            numbers[name] = _values(column, decimal or mark, trusted=".,")
            continue
        settled = own[mark] >= max(_OWN_CELLS, _OWN_SHARE * doubts[doubt])
        if not settled and (borrowed := _borrowed_mark(doubt, everywhere - own, sheet.separator)):
            mark, settled = borrowed, True
            notes.append(f"took {mark!r} as the decimal mark of {name!r}; see --decimal")
        plausible = _decimals_fit if doubt == mark else _thousands_fit
        numbers[name] = _values(column, mark, doubt if settled and plausible(column, doubt) else "")
    return numbers


def _commoner(marks: Counter[str]) -> str:
    return "," if marks[","] > marks["."] else "."


def _marks_shown(column: Column) -> Counter[str]:
    """The cells that show each decimal mark. "1.234,5" counts twice, as it is hardly a typo."""
    tally = column.tally(lambda each: (each.marks, len(re.findall("[.,]", each.digits)) > 1))
    return Counter({mark: tally[mark, False] + 2 * tally[mark, True] for mark in ".,"})


def _borrowed_mark(doubt: str, others: Counter[str], separator: str | None) -> str | None:
    """The mark that the other columns in use agree on, unless the separator speaks against it."""
    usual = _USUAL_MARK.get(separator)
    if len(others) == 1 and others.total() >= _BORROWED_CELLS:
        [mark] = others
        return None if doubt == usual and mark != usual else mark
    return None if "," in (doubt, usual, *others) else "."  # With no hint, "3.600" is a decimal.


def _decimals_fit(column: Column, mark: str) -> bool:
    """False for 1.025 among mostly whole hundreds, where it may well be a thousand."""
    hundreds = column.count(lambda each: len(each.digits) == 3 and each.digits.isdecimal())
    decimals = column.count(lambda each: not each.doubt and mark in each.digits)
    small = column.count(lambda each: each.doubt and each.digits.index(each.doubt) < 3)
    return hundreds <= decimals or not small


def _thousands_fit(column: Column, mark: str) -> bool:
    """False for a few like 3,333 among values below 100, where they may well be decimals."""
    large = re.compile(rf"[\d{mark}{SPACES}]{{3}}")
    if column.count(lambda each: not each.doubt and large.match(each.digits)):
        return True
    return column.count(lambda each: not each.doubt) <= column.count(lambda each: each.doubt)


def _values(column: Column, mark: str, trusted: str) -> np.ndarray:
    """A cell that is in doubt, like "1,234", is read only if its mark is among the `trusted`."""
    values = np.where(column.gaps | ~np.isnan(column.stored), column.stored, np.inf)
    if not (numbers := column.numbers.items()):
        return values
    read = column.where(s for s, each in numbers if mark in each.marks and each.doubt in trusted)
    cells = list(compress(column.text, read.tolist()))
    units = sorted({each.unit for _, each in numbers} - {""}, key=len, reverse=True)
    plain = str.maketrans(mark + "\u2212", ".-", ".,".replace(mark, "") + SPACES)
    if units or any(shape.translate(plain) != shape for shape, _ in numbers):
        text = "\0".join(cells)  # One long text is far faster to rewrite than many short ones.
        for unit in units:
            text = text.replace(unit, "")
        cells = text.translate(plain).split("\0")
    values[read] = np.fromiter(map(float, cells), float, read.sum())
    return values
