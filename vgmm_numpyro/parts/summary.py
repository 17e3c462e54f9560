"""All that the updates need to know about the rows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property, reduce
from typing import Any, Protocol, Self

import numpy as np

from vgmm_numpyro.data.units import Rescaling
from vgmm_numpyro.support.arrays import Array, Bool, Float, Int
from vgmm_numpyro.support.values import flattened, map_arrays, reordered, restored, value

HALF_A_ROW = 0.5
_CELLS_IN_A_BATCH, _MOST_IN_A_BATCH = 2**19, 500
_UNSHARED, _DUST = 0.01, 1e-4  # in entropy for each row, and in rows


class Statistics(Protocol):
    """The sufficient statistics of one kind of component. Fields named group_* are (K, G, ...)."""

    @property
    def mean(self) -> Float[Array, "*batch K D"]:
        """Where each component's rows lie."""

    def merged(self, other: Self) -> Self:
        """Of both sets of rows."""

    def repeated(self, copies: float) -> Self:
        """Of so many copies of the rows."""

    def rescaled(self, change: Rescaling) -> Self:
        """Of the same rows in other units."""


class PlainSums:
    """For statistics whose every field is a sum over the rows that no change of units affects."""

    def merged(self, other: Self) -> Self:
        return map_arrays(np.add, self, other)

    def repeated(self, copies: float) -> Self:
        return map_arrays(lambda array: array * copies, self)

    def rescaled(self, change: Rescaling) -> Self:
        return self


@value
class Expansion:
    """Minus the sum of a gate's normaliser, to second order in its coefficients w.

    It is `level + shift . w - w . curvature . w / 2`, and the same in each group's own logits.
    """

    level: Float[Array, "*batch"]
    shift: Float[Array, "*batch K A"]
    curvature: Float[Array, "*batch K A K A"]
    squares: Float[Array, "*batch A A"]
    """Of the rows' [1, features], for when other components must stand in for these."""
    group_shift: Float[Array, "*batch K G"] = None
    group_curvature: Float[Array, "*batch K G K A"] = None
    """Between a group's logits and w. That among the logits is the first of the last axis."""

    def reordered(self, order: Int[Array, "*batch K"]) -> Expansion:
        def moved(array: Array) -> Array:
            array = reordered(array, order)
            if array.ndim < order.ndim + 3:
                return array
            return np.take_along_axis(array, order[..., None, None, :, None], -2)

        by_component = map_arrays(moved, replace(self, level=None, squares=None))
        return replace(by_component, level=self.level, squares=self.squares)


@value
class Summary:
    """For each component: N_k, -sum_n r_nk ln r_nk, and the statistics of its rows."""

    count: Float[Array, "*batch K"]
    entropy: Float[Array, "*batch K"]
    statistics: Any
    """They are `Statistics`, of the components' own kind."""
    group_count: Float[Array, "*batch K G"] = None
    gate_sums: Float[Array, "*batch K Q"] = None
    """Of the features of the weights' `Gate`, if they have one."""
    expansion: Any = None
    """A gate's `Expansion`. It ties the components together, so an edit must start without it."""

    @property
    def editable(self) -> Summary:
        """One whose components can be picked, joined and moved."""
        return self if self.expansion is None else replace(self, expansion=None)

    @property
    def mean(self) -> Float[Array, "*batch K D"]:
        return self.statistics.mean

    @property
    def scatter(self) -> Float[Array, "*batch K D D"]:
        """Each component's sum of centred squares, if its kind keeps one."""
        return self.statistics.scatter

    @property
    def holds_rows(self) -> Bool[Array, "*batch K"]:
        """Half a row's weight, or lighter rows that no other component shares."""
        return (self.count >= HALF_A_ROW) | (self.entropy < _UNSHARED * (self.count - _DUST))

    @cached_property
    def active(self) -> np.ndarray:
        """The components that hold rows, or else the largest."""
        return np.flatnonzero(self.holds_rows | (self.count == self.count.max()))

    @property
    def cells(self) -> int:
        """About how many numbers it has, and so a posterior or a draw."""
        return sum(np.size(array) for array in flattened(self, "").values())

    def batches(self, count: int) -> Iterator[slice]:
        """For so many posteriors or draws, to keep their temporaries small."""
        size = min(max(_CELLS_IN_A_BATCH // self.cells, 1), _MOST_IN_A_BATCH)
        return (slice(start, min(start + size, count)) for start in range(0, count, size))

    @staticmethod
    def of_all(summaries: Iterable[Summary]) -> Summary:
        return reduce(Summary.merged, summaries)

    def merged(self, other: Summary, statistics: Any = None) -> Summary:
        """The summary of both sets of rows, whose `statistics` may be known already."""
        if self.expansion is None or other.expansion is None:
            self, other = self.editable, other.editable
        sums = map_arrays(np.add, self._sums, other._sums)
        return replace(sums, statistics=statistics or self.statistics.merged(other.statistics))

    def repeated(self, copies: float) -> Summary:
        """The summary of so many copies of the rows."""
        sums = map_arrays(lambda array: array * copies, self._sums)
        return replace(sums, statistics=self.statistics.repeated(copies))

    @property
    def _sums(self) -> Summary:
        return replace(self, statistics=None)

    def reordered(self, order: Int[Array, "*batch K"]) -> Summary:
        """With each member's components in its own order."""
        moved = reordered(self.editable, order)
        return replace(moved, expansion=self.expansion and self.expansion.reordered(order))

    def rescaled(self, change: Rescaling) -> Summary:
        return replace(self, statistics=self.statistics.rescaled(change))

    def among_groups(self, places: Int[Array, " G"], groups: int) -> Summary:
        """The same rows, with their groups at these places among more groups."""
        arrays = flattened(self, "")
        for name in [name for name in arrays if ".group_" in name]:
            own = arrays[name]
            arrays[name] = np.zeros((len(own), groups, *own.shape[2:]))
            arrays[name][:, places] = own
        return restored(self, arrays, "")
