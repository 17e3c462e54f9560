"""What one cell of text means."""

import datetime
import re
from typing import Any, NamedTuple

# A class may well be called "none" or "-", but not one of these.
NO_LABEL = frozenset({"", "na", "n/a", "#n/a", "#na", "<na>", "nan", "null", "?", "\\n"})
MISSING = NO_LABEL | {"none", "nil", "missing", "n.a.", "-", "--", "\u2013", "\u2014", ".", ".."}
SPACES = "'\u2019 \xa0\u202f"  # These can only part thousands.
_CURRENCY = "[A-Z]{0,2}[$€£¥₹₽]|USD|EUR|GBP|CHF"
KNOWN_UNIT = re.compile(
    rf"{_CURRENCY}|[%‰]|[°º][CF]?|[kdcmµμun]?[gmlLsVW][²³]?(/\w+)?|[kMG]?(Hz|Pa)|[kMG]B|in|ft|lbs?"
    r"|oz|pp[mb]|mph|deg|h|(sec|second|min|minute|hour|day|year)s?"
)
_CELL = re.compile(
    rf"\s*(?:[-+\u2212]?({_CURRENCY}) ?(?=[\d.,])|({_CURRENCY})?\s?[-+\u2212]?)"
    rf"([.,]?\d(?:[\d.,]|[{SPACES}]\d)*(?:[eE][-+]?\d+)?)(\s*)((?:[^\W\d]|[%‰°$€£¥₹₽/])*)\s*"
)
_GROUPED = r"[1-9]\d?\d?([{1}])(\d\d\d?\1)*\d\d\d([{0}]\d*)?|\d*([{0}]\d*)?([eE][-+]?\d+)?"
_DIGITS = {mark: re.compile(_GROUPED.format(mark, other + SPACES)) for mark, other in (".,", ",.")}
_CALENDAR = re.compile(r"(?i)[ap]m|(jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)\w*")


class Number(NamedTuple):
    digits: str
    unit: str
    marks: str
    """The decimal marks under which it is a number: both for "12" and "1,234", one for "1,2"."""
    doubt: str
    """The mark that may be decimal or part thousands, as in "1,234", or else ""."""


def number(cell: str) -> Number | None:
    """How the cell's number is written. None is for text, which includes "12A" and "3 Jan"."""
    if not (match := _CELL.fullmatch(cell)):
        return None
    *currency, digits, space, unit = match.groups("")
    marks = "".join(mark for mark in ".," if _DIGITS[mark].fullmatch(digits))
    is_unit = not unit or KNOWN_UNIT.fullmatch(unit) or (space and not _CALENDAR.fullmatch(unit))
    if not marks or not is_unit or (unit and any(currency)):
        return None
    doubt = "".join(mark for mark in ".," if mark in digits and len(marks) == 2)
    return Number(digits, unit or "".join(currency), marks, doubt)


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING


def is_footnote(row: list[str]) -> bool:
    """Whether the row holds nothing but some words in one cell."""
    filled = [cell for cell in row if cell.strip()]
    return len(filled) == 1 and bool(re.search(r"[^\W\d]\S*\s+\S", filled[0]))


def as_text(cell: Any) -> str:
    """A workbook's or Parquet's cell as a CSV file would hold it."""
    if isinstance(cell, float):
        return "" if cell != cell else repr(cell).removesuffix(".0")
    if isinstance(cell, datetime.date):
        return cell.isoformat().removesuffix("T00:00:00")
    return "" if cell is None else str(cell).replace("\0", "")


def arrow_text(column: Any) -> list[str]:
    if hasattr(column.type, "index_type"):  # A dictionary, as for a pandas category
        column = column.cast(column.type.value_type)
    if column.type not in ("string", "large_string"):
        return list(map(as_text, column.to_pylist()))
    cells = column.fill_null("").to_numpy().tolist()  # Far faster than one cell at a time
    return list(map(as_text, cells)) if "\0" in "".join(cells) else cells
