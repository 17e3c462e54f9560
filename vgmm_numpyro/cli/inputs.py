"""Reading what a command is given, and making sure that it writes over none of it."""

import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from vgmm_numpyro.data.table import Table
from vgmm_numpyro.errors import InputError
from vgmm_numpyro.files.columns import Columns
from vgmm_numpyro.files.formats import read_sheet

PICTURES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")


def tell(message: str) -> None:
    print(f"vgmm: {message}", file=sys.stderr)


@contextmanager
def reading(options: Namespace) -> Iterator[Columns]:
    """The file's columns. Errors name the file, and the notes on it are told at the end."""
    piped = options.file == "-"
    data = sys.stdin.buffer.read() if piped else Path(options.file).read_bytes()
    try:
        columns = Columns(
            read_sheet(data, options.header, options.sheet, options.separator), options.decimal
        )
        yield columns
    except ValueError as error:
        raise InputError(f"{'standard input' if piped else options.file}: {error}") from error
    for note in columns.notes:
        tell(note)


def rows_to_fit(options: Namespace) -> tuple[Table, dict[str, Any]]:
    """The measurements, and the keywords that say more of each row."""
    keywords: dict[str, Any] = {}
    with reading(options) as file:
        table = file.measurements(
            options.columns, [options.weights, options.groups, options.labels]
        )
        if options.weights is not None:
            keywords["sample_weight"] = file.numbers(file.index(options.weights), counts=True)
        if options.groups is not None:
            keywords["groups"] = file.categories(options.groups, unknown_allowed=False)
        if options.labels is not None:
            keywords["labels"] = file.categories(options.labels, unknown_allowed=True)
    return table, keywords


def require_safe_outputs(options: Namespace, *names: str) -> None:
    """Before any work: each output has a folder, and is no input and no other output."""
    inputs = [0 if options.file == "-" else options.file, getattr(options, "model", None)]
    taken = {_identity(path): "an input" for path in inputs if path is not None}
    for name in names:
        if (path := getattr(options, name)) is None:
            continue
        if (identity := _identity(path)) in taken:
            raise InputError(f"--{name} {path} would write over {taken[identity]}")
        if path.is_dir() or not path.resolve().parent.is_dir():
            raise InputError(f"--{name} {path} must name a file in a folder that exists")
        if name == "plot" and path.suffix.lower() not in PICTURES:
            raise InputError(f"--plot {path} must end in one of {', '.join(PICTURES)}")
        taken[identity] = f"the output of --{name}"


def _identity(path: Any) -> Any:
    """The same for every link to a file, and for standard input if it is redirected from it."""
    try:
        status = os.stat(path)
    except OSError:
        return os.path.realpath(str(path))
    return status.st_dev, status.st_ino
