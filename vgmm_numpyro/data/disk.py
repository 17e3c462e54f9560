"""Rows that stay on disk: memory maps, and rows copied into one."""

from __future__ import annotations

import mmap
import tempfile
from collections.abc import Iterable
from typing import Any

import numpy as np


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
