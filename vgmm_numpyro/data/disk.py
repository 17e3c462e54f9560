"""Rows that stay on disk: memory maps, and Parquet files copied into one."""

from __future__ import annotations

import mmap
import os
import tempfile
from collections.abc import Hashable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from vgmm_numpyro.errors import InputError

_BATCH_CELLS = 2**20


def is_on_disk(array: Any) -> bool:
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, mmap.mmap)


def spooled(blocks: Iterable[np.ndarray], columns: int) -> np.ndarray:
    """The blocks' rows as a memory map of a nameless temporary file."""
    with tempfile.TemporaryFile() as file:
        for block in blocks:
            file.write(np.ascontiguousarray(block, np.float64).data)
        if not file.tell():
            return np.empty((0, columns))
        file.flush()
        return np.asarray(np.memmap(file, np.float64, "r")).reshape(-1, columns)


def data_columns(schema: Any) -> list[str]:
    """An Arrow schema's names, less those of a pandas index."""
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    return [name for name in schema.names if name not in index]


def parquet_batches(
    path: str | os.PathLike[str], names: Sequence[Hashable] | None
) -> Iterator[Any]:
    """Arrow tables of a few rows. They hold the named columns, or all but a pandas index."""
    files = sorted(Path(path).rglob("[!._]*.parquet")) if Path(path).is_dir() else [path]
    if not files:
        raise InputError(f"the folder {path} holds no .parquet files")
    for each in files:
        yield from _batches(each, names)


def _batches(path: str | os.PathLike[str], names: Sequence[Hashable] | None) -> Iterator[Any]:
    import pyarrow
    import pyarrow.parquet

    with Path(path).open("rb") as file:
        try:
            source = pyarrow.parquet.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
            schema = source.schema_arrow
            columns = data_columns(schema)
            if names and set(names) <= set(schema.names):
                columns = list(map(str, names))
            yield schema.empty_table().select(columns)
            size = max(_BATCH_CELLS // max(len(columns), 1), 1)
            for batch in source.iter_batches(size, columns=columns):
                yield pyarrow.table(batch)
        except (pyarrow.ArrowException, OSError) as error:
            raise InputError(f"{path} cannot be read as Parquet: {error}") from error
