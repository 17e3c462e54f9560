"""The file that saved fits and checkpoints are: a zip of one JSON header and some .npy arrays."""

from __future__ import annotations

import json
import os
import shutil
import uuid
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from vgmm_numpyro.errors import InputError

Arrays = dict[str, np.ndarray]
PathLike = str | os.PathLike[str]

_HEADER = "header.json"


@contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """A new file, which takes the place of `path` only once it is whole."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"{path} is a folder or a device, so a file cannot take its place")
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as file:
            if target.exists():
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        partial.unlink(missing_ok=True)


def write(
    path: PathLike, kind: str, version: int, header: Mapping[str, Any], arrays: Mapping[str, Any]
) -> None:
    text = json.dumps({"format": kind, "version": version, **header}, indent=1)
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_HEADER, text)
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


class Contents(dict[str, Any]):
    """A header or some arrays. Asking for one that is absent is the file's fault."""

    def __missing__(self, name: str) -> Any:
        raise InputError(f"a part is absent ({name})")


@contextmanager
def reading(path: PathLike, kind: str, newest: int) -> Iterator[tuple[Contents, Contents]]:
    """The header and arrays. An `InputError` about them comes out with the file's name."""
    damaged = f"{path} is not a whole {kind}"
    with Path(path).open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                header = Contents(json.loads(archive.read(_HEADER)))
                members = [name for name in archive.namelist() if name != _HEADER]
                arrays = Contents({n.removesuffix(".npy"): _array(archive, n) for n in members})
        except Exception as error:  # The libraries raise a dozen kinds for a damaged zip.
            raise InputError(f"{damaged}: {error}") from error
    if header.get("format") != kind:
        raise InputError(f"{damaged}: it is a {header.get('format', 'zip of something else')}")
    if header.get("version") not in range(1, newest + 1):
        raise InputError(
            f"{path} has format version {header.get('version')}, and this vgmm_numpyro reads up "
            f"to {newest}; install a newer one"
        )
    try:
        yield header, arrays
    except InputError as error:
        raise InputError(f"{damaged}: {error}") from error


def _array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(name) as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
        member.read()  # The checksum is tested at the end.
    return array
