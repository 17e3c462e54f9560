"""From a file's bytes to its rows of cells, or for Parquet, straight to its columns."""

from __future__ import annotations

import csv
import datetime
import io
import re
from itertools import islice
from typing import Any

from charset_normalizer import from_bytes

from vgmm_numpyro.data.parquet import index_columns
from vgmm_numpyro.errors import InputError
from vgmm_numpyro.files.layout import Grid, Sheet, laid_out

_SEPARATORS = "\t;|,"
_LINES_TO_JUDGE_BY = 100
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_sheet(data: bytes, header: bool | None, sheet: str | None, separator: str | None) -> Sheet:
    """The format goes by the contents, since standard input has no name."""
    if data.startswith(b"PAR1"):
        return _parquet(data)
    grid = _workbook(data, sheet) if data.startswith(_WORKBOOKS) else _text(data, separator)
    return laid_out(grid, header)


def _text(data: bytes, separator: str | None) -> Grid:
    matches = from_bytes(data, threshold=1, cp_isolation=["utf_8", "utf_16", "cp1252"])
    match = min(
        matches, key=lambda each: each.encoding == "cp1252", default=None
    )  # It fits anything.
    if match is None or "\0" in (text := str(match)):
        raise InputError("this is not text, a workbook or Parquet; save it as CSV (UTF-8)")
    if re.match(r"(?i)sep=.[\r\n]", text):  # Excel's way to name the separator
        separator, text = text[4], text[5:]
    separator = separator or _separator(text)
    reader = csv.reader(
        io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True, strict=True
    )
    rows, lines, line = [], [], 1
    try:
        for row in reader:
            rows.append(row)
            lines.append(line)
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"line {line} is not valid CSV ({error}); is a quote left open?"
        ) from error
    return Grid(rows, lines, [], separator)


def _separator(text: str) -> str:
    top = list(islice(filter(str.strip, io.StringIO(text, newline=None)), _LINES_TO_JUDGE_BY))
    common = [s for s in _SEPARATORS if 2 * sum(s in line for line in top) > len(top)]
    if len(common) > 1:
        import clevercsv  # This takes longer than a small fit, so only where there is a choice.

        dialect = clevercsv.Sniffer().sniff("".join(top), common)
        return str((dialect and dialect.delimiter) or common[0])
    # Spaces come last, because dates and words hold them.
    spaced = 2 * sum(" " in line.strip() for line in top) > len(top)
    return common[0] if common else " " if spaced else ","


def _workbook(data: bytes, name: str | None) -> Grid:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        if name is not None and name not in book.sheet_names:
            raise InputError(f"no sheet is named {name!r}; the file has {book.sheet_names}")
        shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        merges = b"opendocument" not in data[:100]  # Calamine cannot see those of an .ods file.
        sheets = {
            title: _unmerged(book.get_sheet_by_name(title, load_merged_cells=merges), merges)
            for title in ([name] if name is not None else shown or book.sheet_names)
        }
    except CalamineError as error:
        raise InputError(f"this cannot be read as a workbook: {error}") from error
    title = max(sheets, key=lambda t: sum(isinstance(c, float | int) for r in sheets[t] for c in r))
    notes = [f"read the sheet {title!r}; --sheet picks another"] * (len(sheets) > 1)
    rows = [list(map(as_text, row)) for row in sheets[title]]
    return Grid(rows, list(range(1, len(rows) + 1)), notes)


def _unmerged(sheet: Any, merges: bool) -> list[list[Any]]:
    """A cell that is merged down several rows holds its value in each."""
    rows = sheet.to_python(skip_empty_area=False)
    for (top, column), (bottom, _) in (merges and sheet.merged_cell_ranges) or ():
        for row in rows[top + 1 : bottom + 1]:
            row[column : column + 1] = rows[top][column : column + 1]
    return rows


def _parquet(data: bytes) -> Sheet:
    import pyarrow
    import pyarrow.parquet

    try:
        table = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(data)).read()
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"this cannot be read as Parquet: {error}") from error

    def cells(column: Any) -> Any:
        kinds = (pyarrow.types.is_integer, pyarrow.types.is_floating, pyarrow.types.is_decimal)
        if any(is_kind(column.type) for is_kind in kinds):
            return column.cast(pyarrow.float64(), safe=False).to_numpy()
        return list(map(as_text, column.to_pylist()))

    header = [re.sub(r"^__index_level_\d+__$", "", name) for name in table.column_names]
    indices = {
        j for j, name in enumerate(table.column_names) if name in index_columns(table.schema)
    }
    columns, rows = list(map(cells, table.columns)), range(1, len(table) + 1)
    return Sheet(header, columns, rows, [], "row", table.columns, indices=frozenset(indices))


def as_text(cell: Any) -> str:
    if isinstance(cell, float):
        return "" if cell != cell else repr(cell).removesuffix(".0")
    if isinstance(cell, datetime.date):
        return cell.isoformat().removesuffix("T00:00:00")
    return "" if cell is None else str(cell)
