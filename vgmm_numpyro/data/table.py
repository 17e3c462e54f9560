"""Checked rows, with what comes with each."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from vgmm_numpyro.data.processes import gathered, process_index

Names = tuple[Hashable, ...]

T = TypeVar("T")

_CELLS_AT_A_TIME = 2**18
_BY_ROW = ("values", "weights", "group", "slots")


@dataclass(frozen=True)
class Table:
    """Numbers, (N, D), with NaN in the gaps. It may be the user's array, so never write to it."""

    values: np.ndarray
    names: Names | None
    weights: Any = None
    """How many copies of each row there are. All are positive."""
    group: Any = None
    """Each row's group, from 0 to `n_groups` - 1."""
    n_groups: int = 0
    slots: Any = None
    """(N, 2): the start and stop of the components that each row's label allows."""
    has_gaps: bool = False
    """False promises that there are none."""
    distributed: bool = False
    """Whether other processes hold more rows. If so, all must ask for totals at the same points."""

    @cached_property
    def n_rows(self) -> int:
        return sum(self.from_all(len(self.values)))

    @cached_property
    def count(self) -> float:
        """N, with every copy counted."""
        return (
            self.n_rows if self.weights is None else float(sum(self.from_all(self.weights.sum())))
        )

    @property
    def size(self) -> float:
        """What work is planned by. It is the same for weighted rows as for repeated ones."""
        return max(self.count, self.n_rows)

    def from_all(self, own: T) -> list[T]:
        """What each process found in its own rows."""
        return gathered(own) if self.distributed else [own]

    @property
    def process(self) -> int:
        """This process's place among them."""
        return process_index() if self.distributed else 0

    def joined(self, part: Table | None = None) -> Table:
        """Each process's part, by default all its rows, as one table that every process holds."""
        if not self.distributed:
            return part or self
        parts = gathered(part or self.picked(slice(None)))
        names = [name for name in _BY_ROW if getattr(parts[0], name) is not None]
        columns: dict[str, Any] = {n: np.concatenate([getattr(p, n) for p in parts]) for n in names}
        return replace(parts[0], **columns)

    def picked(self, rows: np.ndarray | slice) -> Table:
        """Some of this process's rows, on their own."""
        by_row = {name: a[rows] for name in _BY_ROW if (a := getattr(self, name)) is not None}
        return replace(self, distributed=False, **by_row)

    def repeated(self, copies: float) -> Table:
        """So many copies of the rows."""
        weights = np.ones(len(self.values)) if self.weights is None else self.weights
        return replace(self, weights=weights * copies)

    def column_name(self, index: int) -> str:
        return f"column {self.names[index]!r}" if self.names else f"column {index}"


def column_labels(names: Names | None, columns: int) -> list[str]:
    """What to call the columns in output."""
    return [str(name) for name in names or (f"x{index}" for index in range(columns))]


def row_slices(n_rows: int, cells_per_row: int) -> Iterator[slice]:
    """Runs of rows that are short enough to keep temporaries in the cache."""
    size = max(_CELLS_AT_A_TIME // cells_per_row, 64)
    return (slice(start, start + size) for start in range(0, n_rows, size))
