"""How rows are sorted into runs of one group and one pattern of gaps, and packed into blocks."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from jaxtyping import Int

from vgmm_numpyro.arrays import Array
from vgmm_numpyro.data.source import Source
from vgmm_numpyro.data.table import Table, row_slices
from vgmm_numpyro.families.gaps import gap_columns
from vgmm_numpyro.inference.kernels import Block

_COST_OF_A_RUN = 12  # rows
_FEWEST_ROWS_ON_A_SHELF = 256


@dataclass(frozen=True)
class Shelf:
    """Runs of one length, with room for the same number of gaps. Plain rows are runs of one."""

    rows: range | Int[Array, "U R"]
    """Row numbers, padded with -1."""
    group: Int[Array, " U"] = None
    """In rising order."""
    gaps: Int[Array, "U M"] = None

    @property
    def run_length(self) -> int:
        return 1 if isinstance(self.rows, range) else self.rows.shape[1]

    @property
    def n_rows(self) -> int:
        return len(self.rows) * self.run_length

    def pieces(self, runs: int) -> Iterator[Shelf]:
        for start in range(0, len(self.rows), runs):
            fields = (self.rows, self.group, self.gaps)
            yield Shelf(*(a if a is None else a[start : start + runs] for a in fields))


def shelves(table: Table, longest_run: int) -> Iterator[Shelf]:
    n_rows, columns = table.values.shape
    if table.group is None and not table.has_gaps:
        yield Shelf(range(n_rows))
        return
    widths, patterns = np.zeros(n_rows, np.int32), np.zeros((n_rows, 0), np.uint8)
    if table.has_gaps:
        masks = (np.isnan(table.values[rows]) for rows in row_slices(n_rows, columns))
        patterns = np.concatenate([np.packbits(mask, axis=1) for mask in masks])
        widths = np.bitwise_count(patterns).sum(1, dtype=np.int32)
    keys = [*patterns.T, *([] if table.group is None else [table.group])]
    for width, rows in _by_width(widths, columns):
        rows = rows[np.lexsort([key[rows] for key in keys])]
        changes = np.any([key[rows[1:]] != key[rows[:-1]] for key in keys], axis=0)
        runs = _runs(rows, np.diff(np.flatnonzero(np.r_[True, changes, True])), longest_run)
        missing = np.unpackbits(patterns[runs[:, 0]], axis=1, count=columns * (width > 0))
        yield Shelf(
            runs,
            np.zeros(len(runs), np.int32) if table.group is None else table.group[runs[:, 0]],
            gap_columns(missing.astype(bool), width).astype(np.int32) if width else None,
        )


def packed(source: Source, shelf: Shelf, dtype: str, capacity: int | None = None) -> Block:
    """The shelf's rows as one block, padded to `capacity` rows."""
    runs, n_rows = shelf.rows, shelf.n_rows
    index = slice(runs.start, runs.stop) if isinstance(runs, range) else runs.ravel()
    z, copies = source.part(index)
    rows = np.zeros((len(z) + 1, capacity or n_rows), dtype)
    rows[0], rows[1:, :n_rows] = 1, np.nan_to_num(z, copy=False) if source.table.has_gaps else z
    weight = np.zeros(rows.shape[1], dtype)
    weight[:n_rows] = copies if isinstance(index, slice) else copies * (index >= 0)
    spare, slots = len(weight) - n_rows, source.table.slots
    if slots is not None:
        slots = np.pad(slots[index], ((0, spare), (0, 0)), mode="edge")
    if shelf.gaps is None:
        return Block(rows, weight, slots, diagonal=source.diagonal)
    gaps = np.pad(shelf.gaps, ((0, spare // shelf.run_length), (0, 0)), constant_values=-1)
    blur = (source.blur[gaps] * (gaps >= 0)).astype(dtype)
    return Block(rows, weight, slots, gaps + (gaps >= 0), blur, source.diagonal)


def _by_width(widths: np.ndarray, columns: int) -> Iterator[tuple[int, np.ndarray]]:
    """The rows with 0, 1, 2, up to 4, up to 8... gaps. A few rows join the next set."""
    most, done = int(widths.max()), -1
    for width in [0, *(2**power for power in range(most.bit_length() + 1))]:
        rows = np.flatnonzero((widths > done) & (widths <= width))
        if len(rows) >= (1 if width >= most else _FEWEST_ROWS_ON_A_SHELF):
            yield min(width, columns), rows
            done = width


def _runs(rows: np.ndarray, sizes: np.ndarray, longest: int) -> Int[Array, "U R"]:
    """Cut sets of these sizes into runs of the length that wastes least."""
    lengths = [2**power for power in range(longest.bit_length())]
    length = min(lengths, key=lambda r: (-(-sizes // r)).sum() * (r + _COST_OF_A_RUN))
    padding = -sizes % length
    runs = np.full(len(rows) + padding.sum(), -1)
    runs[np.arange(len(rows)) + np.repeat(padding.cumsum() - padding, sizes)] = rows
    return runs.reshape(-1, length)
