"""Checked rows, with what comes with each."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from vgmm_numpyro.data.gaps import gaps_in
from vgmm_numpyro.data.processes import ALONE, Processes
from vgmm_numpyro.data.units import Units
from vgmm_numpyro.support.arrays import Array, Bool, Float, Int

Names = tuple[Hashable, ...]
UNKNOWN = -1
"""The number of a group or label that is not known."""

_CELLS_AT_A_TIME = 2**18
_BY_ROW = ("values", "weights", "group", "label")


class Rows(NamedTuple):
    """A few rows as densities take them, with the columns first."""

    x: Float[Array, "D N"]
    group: Int[Array, " N"] = None
    gaps: Int[Array, "N M"] = None
    """Each row's missing columns, padded with -1."""
    noise: Float[Array, " D"] = None
    """The variance of each value within its rounding step."""
    allowed: Bool[Array, "K N"] = None
    """The components that each row's label allows."""


@dataclass(frozen=True)
class Table:
    """Numbers, (N, D), with NaN in the gaps. It may be the user's array, so never write to it."""

    values: np.ndarray
    names: Names | None
    weights: Any = None
    """How many copies of each row there are. All are positive."""
    group: Any = None
    """Each row's place among `groups`."""
    groups: Names = ()
    label: Any = None
    """Each row's first place among `classes`, or UNKNOWN."""
    classes: Names = ()
    """The labels' names. Under a prior, they are the class of each component."""
    has_gaps: bool = False
    """False promises that there are none."""
    units: Any = None
    """The `Units` that a model reads the values in. Without them, it reads them as they are."""
    noise: Any = None
    """As in `Rows`, in those units."""
    processes: Processes = ALONE
    totals: tuple[int, float] | None = None
    """`n_rows` and `count`, if other processes hold more rows."""

    @property
    def n_rows(self) -> int:
        return self.totals[0] if self.totals else len(self.values)

    @property
    def n_columns(self) -> int:
        return int(self.values.shape[1])

    @cached_property
    def count(self) -> float:
        """N, with every copy counted."""
        if self.totals:
            return self.totals[1]
        return self.n_rows if self.weights is None else float(self.weights.sum())

    @property
    def size(self) -> float:
        """What work is planned by. It is the same for weighted rows as for repeated ones."""
        return max(self.count, self.n_rows)

    @property
    def copies(self) -> np.ndarray:
        """The weights, even if they are all 1."""
        return np.ones(len(self.values)) if self.weights is None else self.weights

    def slices(self, cells_per_row: int | None = None) -> Iterator[slice]:
        return row_slices(len(self.values), cells_per_row or self.n_columns)

    def cells_by_row(self, size: int) -> int:
        """For `slices`, under `size` components. Plain rows go in long slices, to spare the GIL."""
        return size * self.n_columns if self.has_gaps else size * self.n_columns // 4 + 1

    def picked(self, rows: np.ndarray | slice) -> Table:
        """Some of this process's rows, on their own."""
        by_row = {name: a[rows] for name in _BY_ROW if (a := getattr(self, name)) is not None}
        return replace(self, processes=ALONE, totals=None, **by_row)

    def followed_by(self, other: Table) -> Table:
        """These rows and then those, whose groups and labels must be numbered alike."""
        both = (self, other)
        labels = [np.full(t.n_rows, UNKNOWN) if t.label is None else t.label for t in both]
        return replace(
            other,
            values=np.concatenate([t.values for t in both]),
            weights=np.concatenate([t.copies for t in both]),
            group=None if self.group is None else np.concatenate([t.group for t in both]),
            label=None if all(t.label is None for t in both) else np.concatenate(labels),
            has_gaps=self.has_gaps or other.has_gaps,
        )

    def discounted(self, design_effect: float | None) -> Table:
        """With so much weight counted as one row."""
        if design_effect in (None, 1):
            return self
        totals = self.totals and (self.n_rows, self.count / design_effect)
        return replace(self, weights=self.copies / design_effect, totals=totals)

    def in_units(self, units: Units, resolution: np.ndarray) -> Table:
        return replace(self, units=units, noise=rounding_noise(resolution / units.spread))

    def scaled(self) -> Float[Array, "D N"]:
        if self.units is None:
            return np.array(self.values.T, dtype=np.float64, order="C")
        return self.units.scaled(self.values)

    def rows(self) -> Rows:
        x, labelled = self.scaled(), self.label is not None
        allowed = allowed_components(self.label, class_numbers(self.classes)) if labelled else None
        return Rows(x, self.group, gaps_in(x) if self.has_gaps else None, self.noise, allowed)

    def gathered(self, part: Table | None = None) -> Table:
        """Exchange rows: each process's part, by default all its rows, as one table."""
        part = part or self
        if self.totals is None:
            return part
        own = {name: a for name in _BY_ROW if (a := getattr(part, name)) is not None}
        parts = self.processes.gather(own)
        joined: dict[str, Any] = {name: np.concatenate([p[name] for p in parts]) for name in own}
        return replace(part, processes=ALONE, totals=None, **joined)

    def gather_seen(self) -> Float[Array, " D"]:
        """How many values each column has, in all the processes."""
        parts = map(self.picked, self.slices() if self.has_gaps else ())
        gaps = sum((p.copies @ np.isnan(p.values) for p in parts), np.zeros(self.n_columns))
        return self.count - self.processes.gather_sum(gaps)

    def gather_log_jacobian(self) -> float:
        """What to add to the log density of the scaled rows to get that of the user's."""
        return -float(self.gather_seen() @ np.log(self.units.spread))

    def column_name(self, index: int) -> str:
        return f"column {self.names[index]!r}" if self.names else f"column {index}"


def rounding_noise(resolution: Array) -> Array:
    """The variance of a value that is uniform within its rounding step."""
    return resolution**2 / 12


def class_numbers(classes: Names) -> Int[Array, " K"]:
    """The label that each component takes, beside unlabelled rows. A free one takes none."""
    first = {name: index for index, name in reversed(list(enumerate(classes)))} | {None: UNKNOWN}
    return np.array([first[name] for name in classes], np.int32)


def allowed_components(label: Int[Array, " N"], owner: Int[Array, " K"]) -> Bool[Array, "K N"]:
    return (label == UNKNOWN) | (label == owner[:, None])


def column_labels(names: Names | None, columns: int) -> list[str]:
    """What to call the columns in output."""
    return [str(name) for name in names or (f"x{index}" for index in range(columns))]


def row_slices(n_rows: int, cells_per_row: int, least: int = 64) -> Iterator[slice]:
    """Runs of rows that are short enough to keep temporaries in the cache."""
    size = max(_CELLS_AT_A_TIME // cells_per_row, least)
    return (slice(start, start + size) for start in range(0, n_rows, size))
