"""A Parquet file or folder, with the rows that `pandas.read_parquet` gives."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from vgmm_numpyro.errors import InputError

UNNAMED_INDEX = re.compile(r"__index_level_\d+__")
"""What Arrow calls a pandas index. The name outlives the schema that explains it, as in Polars."""


@contextmanager
def parquet_dataset(source: str | os.PathLike[str] | bytes) -> Iterator[Any]:
    """The `pyarrow.dataset` at a path, or in a file's bytes. Read it inside the `with` block."""
    import pyarrow
    from pyarrow import dataset, fs

    name = "this" if isinstance(source, bytes) else os.fspath(source)
    try:
        if isinstance(source, bytes):
            part = dataset.ParquetFileFormat().make_fragment(pyarrow.py_buffer(source))
            yield dataset.FileSystemDataset([part], part.physical_schema, part.format)
            return
        os.stat(source)  # Arrow's error for an absent path says nothing but the path.
        partitioning = dataset.HivePartitioning.discover(infer_dictionary=True)
        local = fs.LocalFileSystem()
        found = dataset.dataset(
            os.path.abspath(source), filesystem=local, partitioning=partitioning
        )
        if not found.files:
            raise InputError(f"the folder {name} holds no Parquet files")
        yield found
    except FileNotFoundError:
        raise
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{name} cannot be read as Parquet: {error}") from error


def unmeasured_columns(dataset: Any) -> dict[str, str]:
    """Why each column that only lays out a folder, or that its first part lacks, is left out."""
    parts = dataset.get_fragments()
    stored = dict.fromkeys(name for part in parts for name in part.physical_schema.names)
    named = dataset.schema.names
    reasons = {name: "it partitions the folder" for name in named if name not in stored}
    return reasons | {name: "the first part lacks it" for name in stored if name not in named}


def index_columns(schema: Any) -> list[Any]:
    """A pandas index in an Arrow schema: a column's name, or the dict that describes a range."""
    return list((schema.pandas_metadata or {}).get("index_columns", []))
