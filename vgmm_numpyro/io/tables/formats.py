"""From a file to its rows of cells, or for Parquet, straight to its columns."""

import csv
import io
import re
from argparse import Namespace
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from charset_normalizer import from_bytes

from vgmm_numpyro.data.parquet import (
    UNNAMED_INDEX,
    index_columns,
    parquet_dataset,
    unmeasured_columns,
)
from vgmm_numpyro.errors import InputError
from vgmm_numpyro.io.tables.cells import KNOWN_UNIT, arrow_text, as_text, number
from vgmm_numpyro.io.tables.layout import laid_out
from vgmm_numpyro.io.tables.sheet import Column, Sheet

# Another alphabet, read as Windows-1252, makes whole words of accented letters.
_GARBLED = re.compile(r"(?i)(?<![a-zà-ÿ])(?![àáåèéóöø]\b)[à-öø-ÿ]+(?![a-zà-ÿ])")
_LINES_TO_JUDGE_BY = 100
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_sheet(source: bytes | Path, options: Namespace, notes: list[str]) -> Sheet:
    """The format of bytes goes by their contents, since standard input has no name."""
    # Parquet's first page starts with a control character, which a column's name does not.
    if isinstance(source, Path) or re.match(rb"PAR1([\x00-\x08\x0e-\x1f]|$)", source[:5]):
        return _parquet(source, notes)
    return (_workbook if source.startswith(_WORKBOOKS) else _text)(source, options, notes)


def _decoded(data: bytes, encoding: str | None, notes: list[str]) -> str:
    encodings = [encoding] if encoding else ["utf_8", "utf_16", "cp1252"]
    # A table has no language to judge by. With so small a sample, the first valid encoding wins.
    match = from_bytes(data, steps=1, chunk_size=1, threshold=100, cp_isolation=encodings).best()
    if match is None or "\0" in (text := str(match)):
        raise InputError("this is not text, a workbook or Parquet; save as UTF-8 or use --encoding")
    if match.encoding == "cp1252" and not encoding and not text.isascii():
        if word := _GARBLED.search(text):
            raise InputError(f"{word[0]!r} looks garbled; save as UTF-8 or use --encoding")
        notes.append("read the text as cp1252; --encoding says otherwise")
    return text


def _text(data: bytes, options: Namespace, notes: list[str]) -> Sheet:
    text = _decoded(data, options.encoding, notes).rstrip("\r\n")
    separator = options.separator
    if re.match(r"(?i)sep=.[\r\n]", text):  # Excel's way to name the separator
        separator, text = text[4], text[5:]
    separator = separator or _separator(text, options.decimal)
    reader = csv.reader(
        io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True, strict=True
    )
    rows, lines = [], [1]
    try:
        for row in reader:
            rows.append(tuple(row))  # The garbage collector passes over tuples of text.
            lines.append(reader.line_num + 1)
    except csv.Error as error:
        raise InputError(f"line {lines[-1]} is not valid CSV ({error}); is a quote open?") from None
    return laid_out(rows, lines, separator, options, notes)


def _separator(text: str, decimal: str | None) -> str:
    """The character that cuts most lines into the same number of cells, with numbers among them."""
    start = re.sub(r'"[^"]*"', lambda m: " 0 " if number(m[0][1:-1]) else "x", text[: 2**20])
    top = list(islice(filter(str.strip, start.splitlines()), _LINES_TO_JUDGE_BY))

    def merit(separator: str) -> tuple[int, int]:
        rows = [line.split(separator) for line in top if separator in line]
        [(width, n)] = Counter(map(len, rows)).most_common(1)
        return sum(len(row) == width and any(map(number, row)) for row in rows), n

    if common := [s for s in "\t;|," if 2 * sum(s in line for line in top) > len(top)]:
        separator = max(common, key=merit)
    else:  # Spaces come last, because dates, words and units come with them.
        spaced = [number(line) for line in top if " " in line.strip()]
        parted = sum(not (each and KNOWN_UNIT.fullmatch(each.unit)) for each in spaced)
        separator = " " if 2 * parted > len(top) else ","
    whole = [number(line) for line in top if "," in line]
    if separator == "," and whole and all(n and (decimal or "") in n.marks for n in whole):
        if not decimal:
            raise InputError("a line may be one number or two; pass --decimal , or --separator ,")
        return ";"  # There is one column.
    return separator


def _workbook(data: bytes, options: Namespace, notes: list[str]) -> Sheet:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    name, merges = options.sheet, b"opendocument" not in data[:100]  # Calamine sees none in .ods.
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        if name is not None and name not in book.sheet_names:
            raise InputError(f"no sheet is named {name!r}; the file has {book.sheet_names}")
        shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        sheets = {
            title: _rows(book.get_sheet_by_name(title, load_merged_cells=merges), merges)
            for title in ([name] if name is not None else shown or book.sheet_names)
        }
    except CalamineError as error:
        raise InputError(f"this cannot be read as a workbook ({error}); save it again") from error
    title = max(sheets, key=lambda t: sum(isinstance(c, float) for row in sheets[t] for c in row))
    notes += [f"read the sheet {title!r}; --sheet picks another"] * (len(sheets) > 1)
    return laid_out(sheets[title], range(1, len(sheets[title]) + 1), None, options, notes)


def _rows(sheet: Any, merges: bool) -> list[list[Any]]:
    """A sheet's floats and text. A cell that is merged down several rows is in each."""
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    for (top, column), (bottom, _) in (merges and sheet.merged_cell_ranges) or ():
        for row in rows[top + 1 : bottom + 1]:
            row[column : column + 1] = rows[top][column : column + 1]
    return [
        [float(c) if type(c) in (int, float) else as_text(getattr(c, "value", c)) for c in row]
        for row in rows
    ]


def _parquet(source: bytes | Path, notes: list[str]) -> Sheet:
    import pyarrow
    from pyarrow.types import is_decimal, is_dictionary, is_floating, is_integer

    with parquet_dataset(source) as dataset:
        table, reasons = dataset.to_table(), unmeasured_columns(dataset)
    notes += [f"left out {n!r}: {reasons[n]}" for n in reasons if n not in table.column_names]
    for index in index_columns(table.schema):
        if isinstance(index, dict):  # A range is described, not stored.
            counted = np.arange(index["start"], index["stop"], index["step"])
            if index["name"] is None or len(counted) != len(table):
                continue
            table = table.append_column(index := str(index["name"]), pyarrow.array(counted))
        reasons[index] = "it is the frame's index"
    columns = []
    for name, arrow in zip(table.column_names, table.columns, strict=True):
        kind = arrow.type.value_type if is_dictionary(arrow.type) else arrow.type
        if is_integer(kind) or is_floating(kind) or is_decimal(kind):
            text, stored = [""] * len(table), arrow.cast("float64", safe=False).to_numpy()
        else:
            text, stored = arrow_text(arrow), np.full(len(table), np.nan)
        header = "" if UNNAMED_INDEX.fullmatch(name) else name
        columns.append(Column(header, text, stored, reasons.get(name), arrow))
    return Sheet(columns, np.arange(1, len(table) + 1), None)
