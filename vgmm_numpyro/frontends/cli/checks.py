"""Checks on the options, which come before any file is read."""

import math
import os
from argparse import Namespace
from pathlib import Path
from typing import Any

from vgmm_numpyro.api.options import MAX_COMPONENTS, VARIES
from vgmm_numpyro.data.arguments import one_of, whole_number
from vgmm_numpyro.errors import InputError

_SUFFIXES = {
    "plot": (".png", ".svg", ".pdf", ".jpg", ".jpeg"),
    "output": (".csv", ".parquet", ".pq"),
}


def require_valid_model(options: Namespace) -> None:
    for name, least in (("components", 1), ("seed", 0), ("max_iter", 1), ("clusters", 1)):
        if (given := getattr(options, name, None)) is not None:
            whole_number(f"--{name.replace('_', '-')}", given, least)
    if (options.components or 0) > MAX_COMPONENTS:
        raise InputError(f"--components may be at most {MAX_COMPONENTS:,}")
    if options.design_effect is not None and not 0 < options.design_effect < math.inf:
        raise InputError("--design-effect must be a positive number")
    if options.vary is not None:
        require_among("--vary", options.vary, list(VARIES))
        if options.groups is None:
            raise InputError("--vary says what differs by group, so it needs --groups")


def require_among(option: str, given: list[str], choices: list[str]) -> None:
    for each in given or [""]:
        one_of(option, each, choices)


def require_safe_outputs(options: Namespace, *names: str) -> None:
    """Each output has a folder and a known format, and is no input and no other output."""
    inputs = [0 if options.file == "-" else options.file, getattr(options, "model", None)]
    taken = {_identity(path): "an input" for path in inputs if path is not None}
    for name in names:
        path: Path | None = getattr(options, name)
        if path is None:
            continue
        if (identity := _identity(path)) in taken:
            raise InputError(f"--{name} {path} would write over {taken[identity]}")
        if (path.exists() and not path.is_file()) or not path.resolve().parent.is_dir():
            raise InputError(f"--{name} {path} must name a file in a folder that exists")
        if _identity(inputs[0]) in map(_identity, path.resolve().parents):
            raise InputError(
                f"--{name} {path} is inside the input folder, and would join its parts"
            )
        if not os.access(path.resolve().parent, os.W_OK):
            raise InputError(f"--{name} {path} is in a folder that cannot be written to")
        if name in _SUFFIXES and path.suffix.lower() not in _SUFFIXES[name]:
            raise InputError(f"--{name} {path} must end in one of {', '.join(_SUFFIXES[name])}")
        taken[identity] = f"the output of --{name}"


def _identity(path: Any) -> Any:
    """The same for every link to a file, and for standard input if it is redirected from it."""
    try:
        status = os.stat(path)
    except OSError:
        return os.path.realpath(str(path))
    return status.st_dev, status.st_ino
