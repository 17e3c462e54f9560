"""Checked rows, with what comes with each."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from vgmm_numpyro.data.covariates import Covariates
from vgmm_numpyro.data.gaps import gaps_in
from vgmm_numpyro.data.levels import CODES, Levels
from vgmm_numpyro.data.processes import ALONE, Processes
from vgmm_numpyro.data.units import Units
from vgmm_numpyro.errors import InputError
from vgmm_numpyro.support.arrays import Array, Bool, Float, Int, namespace
from vgmm_numpyro.support.diagonal import Diagonal, dense
from vgmm_numpyro.support.linalg import outer
from vgmm_numpyro.support.values import concatenate, take

Names = tuple[Hashable, ...]
UNKNOWN = -1
"""The number of a group or label that is not known."""
ERRORS = "errors"

_CELLS_AT_A_TIME = 2**18
_BY_ROW = ("values", "weights", "group", "label", "extras")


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
    extras: Any = None
    """By keyword: (P, N) whitened covariates, the errors' (D, N) or (D, D, N) covariances, and the
    (C, N) places of the levels."""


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
    rough: bool = False
    """Whether a pass over the rows may give up a few digits for speed."""
    processes: Processes = ALONE
    totals: tuple[int, float] | None = None
    """`n_rows` and `count`, if other processes hold more rows."""
    extras: dict[str, np.ndarray] = field(default_factory=dict)
    """Each row's covariates and errors, as the user gave them, and the codes of its categories."""
    extra_names: Mapping[str, Names | None] = field(default_factory=dict)
    covariates: Mapping[str, Covariates] = field(default_factory=dict)
    """How a model reads those extras that are covariates."""
    coded: Mapping[int, Names] = field(default_factory=dict)
    """While categories are still among the `values`: what each number stands for, by column."""
    levels: Levels = Levels()  # noqa: RUF009
    """Once they are apart. `values` and `n_columns` are then of the measurements alone."""

    @property
    def n_rows(self) -> int:
        return self.totals[0] if self.totals else len(self.values)

    @property
    def n_columns(self) -> int:
        return int(self.values.shape[1])

    @property
    def width(self) -> int:
        """How many columns the user sees: measurements and categories."""
        return self.n_columns + len(self.levels.sizes)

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
        return row_slices(len(self.values), cells_per_row or self.width)

    def cells_by_row(self, size: int) -> int:
        """For `slices`, under `size` components. Plain rows go in long slices, to spare the GIL."""
        if self.extras:  # They may take a matrix for each row.
            return size * max(self.n_columns**2, self.width, size)
        return size * self.n_columns if self.has_gaps else size * self.n_columns // 4 + 1

    def picked(self, rows: np.ndarray | slice) -> Table:
        """Some of this process's rows, on their own."""
        return replace(self, processes=ALONE, totals=None, **take(self.by_row, rows))

    @property
    def by_row(self) -> dict[str, Any]:
        """The fields that have an entry for each row."""
        return {name: a for name in _BY_ROW if (a := getattr(self, name)) is not None}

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
            extras={
                name: _joined([t.extras.get(name, np.zeros(t.values.shape)) for t in both])
                for name in self.extras | other.extras
            },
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

    def scaled_extras(self) -> dict[str, Array]:
        """As `Rows` has them."""
        found = {name: own.whitened(self.extras[name]) for name, own in self.covariates.items()}
        if (errors := self.extras.get(ERRORS)) is not None:
            spread = np.ones(self.n_columns) if self.units is None else self.units.spread
            found[ERRORS] = error_variances(errors, spread, np.isnan(self.values))
        return found | ({CODES: self.levels.places(self.extras[CODES])} if self.levels else {})

    def as_numbers(self) -> Float[Array, "N D+C"]:
        """The whole rows, with numbers for their levels."""
        if not self.levels:
            return self.values
        return self.levels.as_numbers(self.values, self.levels.places(self.extras[CODES]).T)

    def rows(self) -> Rows:
        x, labelled = self.scaled(), self.label is not None
        allowed = allowed_components(self.label, class_numbers(self.classes)) if labelled else None
        gaps = gaps_in(x) if self.has_gaps else None
        return Rows(x, self.group, gaps, self.noise, allowed, self.scaled_extras())

    def gathered(self, part: Table | None = None) -> Table:
        """Exchange rows: each process's part, by default all its rows, as one table."""
        part = part or self
        if self.totals is None:
            return part
        joined = concatenate(self.processes.gather(part.by_row))
        return replace(part, processes=ALONE, totals=None, **joined)

    def gather_seen(self) -> Float[Array, " D"]:
        """How many values each column has, in all the processes."""
        parts = map(self.picked, self.slices() if self.has_gaps else ())
        gaps = sum((p.copies @ np.isnan(p.values) for p in parts), np.zeros(self.n_columns))
        return self.count - self.processes.gather_sum(gaps)

    def gather_log_jacobian(self) -> float:
        """What to add to the log density of the scaled rows to get that of the user's."""
        return -float(self.gather_seen() @ np.log(self.units.spread))

    def zeros_and_ones(self) -> list[int]:
        """The columns in which this process has nothing else. The first few rows rule out most."""
        columns = np.arange(self.n_columns)
        for rows in (slice(16), *self.slices()):
            if len(columns):
                part = self.values[rows][:, columns]
                columns = columns[((part == 0) | (part == 1) | np.isnan(part)).all(0)]
        return columns.tolist()

    def column_name(self, index: int) -> str:
        index = self.levels.measured[index] if self.levels else index
        return f"column {self.names[index]!r}" if self.names else f"column {index}"

    def first_gap(self) -> str:
        """Where it is, for a message."""
        row, column = np.argwhere(np.isnan(self.values))[0]
        return f"row {row}, {self.column_name(int(column))}"


def _joined(extras: list[np.ndarray]) -> np.ndarray:
    """If some errors are covariances, the deviations among them become so too."""
    axes = max(each.ndim for each in extras)
    return np.concatenate([a if a.ndim == axes else dense(Diagonal(a**2)) for a in extras])


def error_variances(errors: Array, spread: Array, gaps: Bool[Array, "N D"]) -> Array:
    """Errors as `Rows` has them, from the user's form. A gap's are 0."""
    xp = namespace(errors, gaps)
    if errors.ndim == 2:
        return xp.where(gaps, 0, errors / spread).T ** 2
    return xp.moveaxis(xp.where(outer(~gaps), errors / outer(spread), 0), 0, -1)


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


def positions_among(columns: Sequence[Any], names: Names | None, count: int) -> list[int]:
    """Where these columns are among so many, given their names or else their positions."""
    names, found = names or (), []
    for column in columns:
        is_position = isinstance(column, Integral) and 0 <= int(column) < count
        if column not in names and not is_position:
            known = list(names) if names else f"0 to {count - 1}"
            raise InputError(f"there is no column {column!r}; the columns are {known}")
        found.append(names.index(column) if column in names else int(column))
    if len(set(found)) < len(found):
        raise InputError(f"{columns} names a column twice")
    return found


def row_slices(n_rows: int, cells_per_row: int, least: int = 64) -> Iterator[slice]:
    """Runs of rows that are short enough to keep temporaries in the cache."""
    size = max(_CELLS_AT_A_TIME // cells_per_row, least)
    return (slice(start, start + size) for start in range(0, n_rows, size))
