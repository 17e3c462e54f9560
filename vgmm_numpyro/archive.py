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


@contextmanager
def reading(path: PathLike, kind: str, newest: int) -> Iterator[tuple[dict[str, Any], Arrays]]:
    """The header and arrays. Any fault in them, or in their use, names the file."""
    with Path(path).open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                header = json.loads(archive.read(_HEADER))
                if header["format"] != kind:
                    raise InputError(f"it is a {header['format']}")
                if header["version"] > newest:
                    raise _Newer(header["version"])
                members = [name for name in archive.namelist() if name != _HEADER]
                arrays = {name.removesuffix(".npy"): _array(archive, name) for name in members}
            yield header, arrays
        except _Newer as newer:
            raise InputError(
                f"{path} has format version {newer}, and this vgmm_numpyro reads up to {newest}; "
                "install a newer one"
            ) from None
        except Exception as error:  # A damaged zip raises a dozen kinds.
            cause = f"a part is absent ({error.args[0]})" if isinstance(error, KeyError) else error
            raise InputError(f"{path} is not a whole {kind}: {cause}") from error


class _Newer(Exception):
    pass


def _array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(name) as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
        member.read()  # The checksum is tested at the end.
    return array
