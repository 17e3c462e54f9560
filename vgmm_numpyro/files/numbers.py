"""A column's numbers, and whether "1,234" in it is a decimal or a thousand."""

import re
from collections import Counter
from functools import reduce
from itertools import compress

import numpy as np

from vgmm_numpyro.files.cells import SPACES
from vgmm_numpyro.files.sheet import Column, Sheet

# A typo shows nothing. With three decimals and no trailing zeros, a tenth of cells show the mark.
_LEAST_CELLS, _LEAST_SHARE, _LEAST_LENT = 2, 0.05, 5


def read_numbers(
    sheet: Sheet, names: list[str], decimal: str | None, notes: list[str]
) -> dict[str, np.ndarray]:
    """Each column's values, with NaN for a gap and infinity for a cell that cannot be read."""
    shown = {name: _marks_shown(sheet.columns[name]) for name in names}
    everywhere, numbers = sum(shown.values(), Counter[str]()), {}
    for name, own in shown.items():
        column, mark = sheet.columns[name], decimal or max(".,", key=own.__getitem__)
        doubts = column.tally(lambda each: each.doubt)
        doubt, trusted = max(".,", key=doubts.__getitem__), ".,"
        if doubts[doubt] and not decimal:
            if own[mark] < max(_LEAST_CELLS, _LEAST_SHARE * doubts[doubt]):
                borrowed = _borrowed_mark(doubt, everywhere - own, sheet.separator)
                mark, doubt = (borrowed, doubt) if borrowed else (mark, "")
                notes.append(f"took {mark!r} as the decimal mark of {name!r}; see --decimal")
            trusted = doubt if _sizes_agree(column, mark, doubt) else ""
        numbers[name] = _values(column, mark, trusted)
    return numbers


def _marks_shown(column: Column) -> Counter[str]:
    """The cells that show each decimal mark. "1.234,5" counts twice, as it is hardly a typo."""
    tally = column.tally(lambda each: (each.marks, len(re.findall("[.,]", each.digits)) > 1))
    return Counter({mark: tally[mark, False] + 2 * tally[mark, True] for mark in ".,"})


def _borrowed_mark(doubt: str, others: Counter[str], separator: str | None) -> str | None:
    """The mark that the other columns in use agree on, unless the separator speaks against it."""
    usual = {",": ".", ";": ","}.get(separator or "")
    if len(others) == 1 and others.total() >= _LEAST_LENT:
        [mark] = others
        return None if doubt == usual != mark else mark
    return None if "," in (doubt, usual, *others) else "."  # With no hint, "3.600" is a decimal.


def _sizes_agree(column: Column, mark: str, doubt: str) -> bool:
    """False for 1.025 among whole hundreds, and for 3,333 among values that stay below 100."""

    def count(pattern: str, doubt: str = "") -> int:
        return column.tally(lambda n: n.doubt == doubt and bool(re.match(pattern, n.digits)))[True]

    if doubt == mark:
        return count(r"\d{3}$") <= count(f".*[{mark}]") or not count(r"\d\d?\D", doubt)
    return count(f"[^{mark}]{{3}}") > 0 or count("") <= count("", doubt)


def _values(column: Column, mark: str, trusted: str) -> np.ndarray:
    """A cell that is in doubt, like "1,234", is read only if its mark is among the `trusted`."""
    numbers = column.numbers.items()
    read = column.where(s for s, each in numbers if mark in each.marks and each.doubt in trusted)
    cells = list(compress(column.text, read.tolist()))
    units = sorted({each.unit for _, each in numbers} - {""}, key=len, reverse=True)
    plain = str.maketrans(mark + "\u2212", ".-", ".,".replace(mark, "") + SPACES)
    if units or any(shape.translate(plain) != shape for shape, _ in numbers):
        text = reduce(lambda text, unit: text.replace(unit, ""), units, "\0".join(cells))
        cells = text.translate(plain).split("\0")
    values = np.where(column.gaps | ~np.isnan(column.stored), column.stored, np.inf)
    values[read] = np.fromiter(map(float, cells), float, read.sum())
    return values
