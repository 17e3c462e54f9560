"""Which columns hold measurements, and whether their cells can be used."""

import re
import unicodedata
from collections import Counter
from typing import Any

import numpy as np

from vgmm_numpyro.io.tables.cells import KNOWN_UNIT, NO_LABEL, number
from vgmm_numpyro.io.tables.sheet import Sheet

_ROW_NUMBER_NAMES = {"", "#", "index", "no", "no.", "row", "rownames", "unnamed: 0"}
_AN_ID = re.compile(r"(?i:(^|[\W_])id)$|[a-z](ID|Id)$")
_WHOLE = re.compile(r"(-?(?:0|[1-9]\d*))(?:[.,]0)?")
_SEVERAL_NUMBERS = re.compile(r"[-+]?[\d.,]+([ \t;|]+[-+]?[\d.,]+)+")


def why_left_out(sheet: Sheet, name: str) -> str | None:
    column = sheet.columns[name]
    filled, units = (~column.gaps).sum(), column.tally(lambda each: each.unit)
    if column.left_out or not filled:
        return column.left_out or "it is empty"
    if sheet.has_header and not column.header and 10 * filled < len(column.text):
        return "it has no name and few values"
    # Any word may be a unit, but only if it is the column's one word.
    words = [unit for unit in units if unit and not KNOWN_UNIT.fullmatch(unit)]
    known = units.total() - sum(units[word] for word in words) * (len(words) > 1)
    if 2 * (known + (~np.isnan(column.stored)).sum()) >= filled:
        return None
    text = ~column.gaps & np.isnan(column.stored)
    row = int((plain if (plain := text & ~column.where(column.numbers)).any() else text).argmax())
    if not sheet.has_header and _SEVERAL_NUMBERS.fullmatch(column.text[row]):
        raise sheet.error(row, name, "is several numbers; pass --separator or --columns")
    return f"it holds text, such as {column.text[row].strip()[:30]!r}"


def numbers_the_rows(sheet: Sheet, name: str, values: np.ndarray) -> bool:
    """Whether it counts from 0 or 1, in any order and with few holes, or is named for that."""
    header = sheet.columns[name].header
    if len(sheet.columns) == 1 or not np.isfinite(values).all() or (values != values.round()).any():
        return False
    named = sheet.has_header and header.lower() in _ROW_NUMBER_NAMES
    from_one = 0 <= values.min() <= 1 and values.max() <= 1.1 * len(values)
    in_turn = len(sheet.columns) > 2 and (np.diff(values) == 1).all()
    counts = named or (len(values) > 3 and (from_one or in_turn))
    return bool(_AN_ID.search(header) or (counts and len(np.unique(values)) == len(values)))


def checked_unit(sheet: Sheet, name: str, values: np.ndarray, kept: np.ndarray) -> str:
    """The column's one unit, or "". A second unit or an unread cell in the kept rows is refused."""
    column = sheet.columns[name]
    for row in np.flatnonzero(kept & np.isinf(values))[:1].tolist():
        if (each := number(column.text[row])) and (each.doubt or len(each.marks) == 1):
            raise sheet.error(row, name, "is ambiguous in this column; mend it, or pass --decimal")
        raise sheet.error(row, name, "is not a finite number")
    unit = max(units := column.tally(lambda each: each.unit), key=units.__getitem__, default="")
    odd = column.where(shape for shape, each in column.numbers.items() if each.unit != unit)
    for row in np.flatnonzero(kept & (odd | (np.isfinite(column.stored) & bool(unit))))[
        :1
    ].tolist():
        raise sheet.error(row, name, f"differs from the rest, which have the unit {unit or None}")
    return unit


def categories(
    sheet: Sheet,
    name: str,
    rows: np.ndarray,
    notes: list[str],
    unknown_allowed: bool,
    what: str = "label",
) -> list[str | None]:
    """Each row's group or label. Labels may be unknown. A group needs a name, and "NA" is one."""
    found = [unicodedata.normalize("NFC", c.strip()) for c in sheet.columns[name].cells(rows)]
    if not unknown_allowed and "" in found:
        raise sheet.error(rows[found.index("")], name, "is no name, and every row needs a group")
    if unknown := {each for each in set(found) if unknown_allowed and each.lower() in NO_LABEL}:
        n = sum(each in unknown for each in found)
        notes.append(f"{n:,} rows have no {what}; in {name!r}, took {sorted(unknown)} as unknown")
    bare = {n: re.sub(r"\W+$", "", unicodedata.normalize("NFKC", n).lower()) for n in set(found)}
    spellings = Counter(bare[each] for each in bare.keys() - unknown)
    if alike := sorted(each for each in bare if spellings[bare[each]] > 1):
        notes.append(f"in {name!r}, letter case or punctuation tells apart {alike[:8]}")
    return [None if each in unknown else each for each in found]


def levels_in(sheet: Sheet, name: str, rows: np.ndarray, notes: list[str]) -> list[Any]:
    """Each row's level, or None. Whole numbers, or true and false, are read as such."""
    found = categories(sheet, name, rows, notes, unknown_allowed=True, what="level")
    if {each.lower() for each in set(found) if each} <= {"true", "false"}:
        return [each and each.lower() == "true" for each in found]
    whole = {each: _WHOLE.fullmatch(each) for each in set(found) if each is not None}
    return [each and int(whole[each][1]) for each in found] if all(whole.values()) else found  # type: ignore[index]
