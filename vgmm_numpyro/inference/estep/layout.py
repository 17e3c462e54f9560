"""How rows are sorted into runs of one group and one pattern of gaps, and packed into blocks."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from vgmm_numpyro.data.disk import is_on_disk
from vgmm_numpyro.data.gaps import gap_columns
from vgmm_numpyro.data.table import Table
from vgmm_numpyro.parts.block import Block
from vgmm_numpyro.support.arrays import Array, Int

SMALL_COPY = 2**24  # Bytes that may be held, however little memory the rows take themselves.
_COST_OF_A_RUN = 12  # rows
_FEWEST_ROWS_OF_A_WIDTH = 256


@dataclass(frozen=True)
class Runs:
    """Runs of one length, with room for the same number of gaps. Plain rows are runs of one."""

    rows: range | Int[Array, "U R"]
    """Row numbers, padded with -1."""
    group: Int[Array, " U"] = None
    """In rising order."""
    gaps: Int[Array, "U M"] = None

    @property
    def length(self) -> int:
        return 1 if isinstance(self.rows, range) else self.rows.shape[1]

    @property
    def n_rows(self) -> int:
        return len(self.rows) * self.length

    @property
    def index(self) -> slice | np.ndarray:
        rows = self.rows
        return slice(rows.start, rows.stop) if isinstance(rows, range) else rows.ravel()

    def pieces(self, runs: int) -> Iterator[Runs]:
        for start in range(0, len(self.rows), runs):
            fields = (self.rows, self.group, self.gaps)
            yield Runs(*(a if a is None else a[start : start + runs] for a in fields))


def sorted_runs(table: Table, longest_run: int) -> Iterator[Runs]:
    n_rows, columns = table.values.shape
    if table.group is None and not table.has_gaps:
        yield Runs(range(n_rows))
        return
    widths, patterns = np.zeros(n_rows, np.int32), np.zeros((n_rows, 0), np.uint8)
    if table.has_gaps:
        masks = (np.isnan(table.values[rows]) for rows in table.slices())
        patterns = np.concatenate([np.packbits(mask, axis=1) for mask in masks])
        widths = np.bitwise_count(patterns).sum(1, dtype=np.int32)
    keys = [*patterns.T, *([] if table.group is None else [table.group])]
    for width, rows in _by_width(widths, columns):
        rows = rows[np.lexsort([key[rows] for key in keys])]
        changes = np.any([key[rows[1:]] != key[rows[:-1]] for key in keys], axis=0)
        runs = _runs(rows, np.diff(np.flatnonzero(np.r_[True, changes, True])), longest_run)
        missing = np.unpackbits(patterns[runs[:, 0]], axis=1, count=columns * (width > 0))
        yield Runs(
            runs,
            np.zeros(len(runs), np.int32) if table.group is None else table.group[runs[:, 0]],
            gap_columns(missing.astype(bool), width).astype(np.int32) if width else None,
        )


def may_be_held(table: Table, dtype: str) -> bool:
    """Whether a packed copy of the rows is small, or takes no more memory than they do."""
    values = table.values
    cells = values.size + sum(each.size for each in table.extras.values())
    room = max(SMALL_COPY, 0 if is_on_disk(values) else cells * values.itemsize)
    return bool(cells * np.dtype(dtype).itemsize <= room)


def packed(table: Table, runs: Runs, dtype: str, capacity: int | None = None) -> Block:
    """The runs' rows as one block, padded to `capacity` rows."""
    index, n_rows = runs.index, runs.n_rows
    part = table.picked(index)
    rows, z = np.zeros((table.n_columns + 1, capacity or n_rows), dtype), part.scaled()
    rows[0], rows[1:, :n_rows] = 1, np.nan_to_num(z, copy=False) if table.has_gaps else z
    weight, spare = np.zeros(rows.shape[1], dtype), rows.shape[1] - n_rows
    weight[:n_rows] = part.copies if isinstance(index, slice) else part.copies * (index >= 0)
    label = None if part.label is None else np.pad(part.label, (0, spare), mode="edge")
    extras = {
        name: np.pad(
            a.astype(dtype if a.dtype.kind == "f" else a.dtype),
            [(0, 0)] * (a.ndim - 1) + [(0, spare)],
        )
        for name, a in part.scaled_extras().items()
    }
    if runs.gaps is None:
        return Block(rows, weight, label, extras=extras)
    gaps = np.pad(runs.gaps, ((0, spare // runs.length), (0, 0)), constant_values=-1)
    return Block(rows, weight, label, gaps, (table.noise[gaps] * (gaps >= 0)).astype(dtype), extras)


def _by_width(widths: np.ndarray, columns: int) -> Iterator[tuple[int, np.ndarray]]:
    """The rows with 0, 1, 2, up to 4, up to 8... gaps. A few rows join the next set."""
    most, done = int(widths.max()), -1
    for width in [0, *(2**power for power in range(most.bit_length() + 1))]:
        rows = np.flatnonzero((widths > done) & (widths <= width))
        if len(rows) >= (1 if width >= most else _FEWEST_ROWS_OF_A_WIDTH):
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
