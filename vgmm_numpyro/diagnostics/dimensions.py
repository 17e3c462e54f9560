"""The names of the axes of each site's draws, and their coordinates."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from vgmm_numpyro.data.categories import name_array
from vgmm_numpyro.data.table import Names, column_labels
from vgmm_numpyro.errors import InputError
from vgmm_numpyro.io.tables.sheet import distinct
from vgmm_numpyro.parts.prior import Prior

Arrays = dict[str, np.ndarray]

# ArviZ 1 keeps the dimensions "row" and "column" for its grids of plots.
_MATRIX = ("component", "feature", "other_feature")
_OF_BLOCKS = {
    "weights": _MATRIX[:1],
    "mean": _MATRIX[:2],
    "group_mean": _MATRIX[:2],
    "covariance": _MATRIX,
    "precision": _MATRIX,
    "variance": _MATRIX[:2],
    "noise_precision": _MATRIX[:2],
    "loadings": (*_MATRIX[:2], "factor"),
    "slopes": (*_MATRIX[:2], "mean_covariate"),
    "weight_slopes": (_MATRIX[0], "weight_covariate"),
    "prior_log_tail_dof": _MATRIX[:1],
    "prior_group_base": _MATRIX[:1],
    "prior_log_width": _MATRIX[1:2],
}
_DRAWN_AS = {"covariance": "precision"}


@dataclass(frozen=True)
class Dimensions:
    prior: Prior
    columns: Names | None
    size: int
    """K."""
    given: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By the user, for some sites."""
    plates: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @cached_property
    def coordinates(self) -> dict[str, list[Any]]:
        levels = self.prior.levels
        names = [self._labels[j] for j in levels.measured] if levels else self._labels
        each: Any = list(range(self.size)), names, names
        found = dict(zip(_MATRIX, each, strict=True)) | {
            "group": _as_coordinates(self.prior.groups),
            "factor": list(range(self.prior.max_rank)),
        }
        for keyword, own in self.prior.covariates.items():
            found[keyword.removesuffix("s")] = own.labels
        for dims, its in zip(self.of_levels.values(), levels.by_column, strict=True):
            found[dims[1]] = _as_coordinates(its)
        return found | ({"x_column": self._labels} if levels else {})

    @property
    def _labels(self) -> list[str]:
        return column_labels(self.columns, len(self.prior.levels.names or self.prior.resolution))

    @cached_property
    def of_levels(self) -> dict[str, tuple[str, str]]:
        """The variable of each categorical column's probabilities, and its dimensions."""
        # A slash would name a path in a `DataTree`.
        names = distinct([self._labels[j].replace("/", "_") for j in self.prior.levels.categorical])
        return {f"levels_{name}": (_MATRIX[0], f"{name}_level") for name in names}

    def of(self, name: str, shape: tuple[int, ...]) -> list[str]:
        """For one draw of this shape."""
        if name in self.given:
            return self._checked(name, shape)
        unnamed = [f"{name}_dim_{axis}" for axis in range(len(shape))]
        if (family := self.prior.family) and name == family.site:
            known = _MATRIX[: 1 + family.by_column]
            return [*known, *unnamed[: len(shape) - len(known)]]
        known = self.of_levels.get(name) or _OF_BLOCKS.get(name, ())
        if not known or shape[-len(known) :] != tuple(
            len(self.coordinates.get(n, ())) for n in known
        ):
            return unnamed
        leading, plates = shape[: -len(known)], self.plates.get(_DRAWN_AS.get(name, name), ())
        if len(plates) == len(leading):
            return [*plates, *known]
        by_group = leading == (len(self.prior.groups),)
        return [*(["group"] if by_group else unnamed[: len(leading)]), *known]

    def in_order(self, draws: Arrays, orders: np.ndarray) -> Arrays:
        """With each draw's components in its own order, along every axis called "component"."""
        if (orders == np.arange(self.size)).all():
            return draws
        draws = dict(draws)
        for name, array in draws.items():
            dims = self.of(name, array.shape[1:])
            for axis in (axis for axis, dim in enumerate(dims, 1) if dim == "component"):
                others = [other for other in range(1, array.ndim) if other != axis]
                draws[name] = np.take_along_axis(array, np.expand_dims(orders, others), axis)
        return draws

    def _checked(self, name: str, shape: tuple[int, ...]) -> list[str]:
        given = self.given[name]
        dims = [given] if isinstance(given, str) else list(given)
        if len(dims) != len(shape) or len(set(dims)) < len(dims):
            raise InputError(
                f"a draw of {name!r} has the shape {shape}, so dims must give it {len(shape)} "
                f"different names, not {dims}"
            )
        if "component" in dims and (length := shape[dims.index("component")]) != self.size:
            raise InputError(
                f'dims calls an axis of {name!r} "component", but its length is {length}, '
                f"and there are {self.size} components"
            )
        return dims


def _as_coordinates(names: Names) -> list[Any]:
    array = name_array(names)
    return list(np.array(list(map(str, array))) if array.dtype == object else array)
