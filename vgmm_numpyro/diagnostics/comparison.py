"""`Comparison`: what `vg.compare` found."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas

from vgmm_numpyro.api.fit import Fit
from vgmm_numpyro.diagnostics.dimensions import Arrays, Dimensions
from vgmm_numpyro.errors import InputError

_MOST_PANELS = 12


class Outcome(NamedTuple):
    """One method's draws, with the components in the closed form's order."""

    posterior: Arrays
    to_arviz: Callable[[], Any]
    other_bound: bool = False
    """Whether its ELBO has the assignments summed out."""


@dataclass(frozen=True, repr=False)
class Comparison:
    """The result of `vg.compare`.

    Attributes:
        table: A pandas frame with one row for each method.
        fits: The `Fit` of each method that has one.
        traces: Each optimiser's seconds and ELBO as it ran, (points, 2).
    """

    table: Any
    fits: dict[str, Fit]
    traces: dict[str, np.ndarray]
    _outcomes: dict[str, Outcome]
    _dimensions: Dimensions

    @cached_property
    def draws(self) -> dict[str, Any]:
        """Each method's own draws, as ArviZ data."""
        return {method: each.to_arviz() for method, each in self._outcomes.items()}

    @cached_property
    def parameters(self) -> Any:
        """A pandas frame with a row for each parameter, and each method's "mean" and "sd"."""
        columns = {}
        for method, each in self._outcomes.items():
            entries = dict(self._entries(each.posterior))
            columns[method, "mean"] = {name: draws.mean() for name, draws in entries.items()}
            columns[method, "sd"] = {name: draws.std() for name, draws in entries.items()}
        return pandas.DataFrame(columns).rename_axis(index="parameter", columns=["method", None])

    def plot(self, ax: Any = None) -> Any:
        """Draw the ELBO against time, compilation aside, and return the axes."""
        from vgmm_numpyro.plots.methods import traces  # Matplotlib is slow to import.

        return traces(self.traces, self._other_bounds, ax)

    def plot_posteriors(self, parameters: Sequence[str] | None = None) -> Any:
        """Overlay the methods' marginals, and return the array of axes.

        `parameters` are names such as "mean", or rows of `.parameters`. By default, the first 12.
        """
        from vgmm_numpyro.plots.methods import marginals

        draws = {m: dict(self._entries(each.posterior)) for m, each in self._outcomes.items()}
        names = list(self.parameters.index)
        wanted = (
            [parameters]
            if isinstance(parameters, str)
            else list(() if parameters is None else parameters)
        )
        shown = [] if wanted else names[:_MOST_PANELS]
        for asked in wanted:
            if not (found := [name for name in names if asked in (name, name.split("[")[0])]):
                raise InputError(f"there is no parameter {asked!r}; see the rows of .parameters")
            shown += found
        return marginals({name: {m: own[name] for m, own in draws.items()} for name in shown})

    def __repr__(self) -> str:
        formats = {"elbo": "{:.3f}".format, "steps": "{:.0f}".format}
        text = self.table.dropna(axis=1, how="all").to_string(
            formatters=formats, float_format="{:.3g}".format, na_rep=""
        )
        note = "sums the assignments out, so its ELBO is a different bound from the closed form's."
        return "\n".join([text, *(f"{method} {note}" for method in self._other_bounds)])

    @property
    def _other_bounds(self) -> list[str]:
        return [method for method, each in self._outcomes.items() if each.other_bound]

    def _entries(self, posterior: Arrays) -> Iterator[tuple[str, np.ndarray]]:
        """The draws of each number, the weights first. A covariance's come once."""
        coordinates = self._dimensions.coordinates
        names = sorted(posterior.keys() - {"precision"}, key=lambda n: (posterior[n].ndim, n))
        for name in sorted(names, key=lambda name: name != "weights"):
            dims = self._dimensions.of(name, (array := posterior[name]).shape[1:])
            for index in np.ndindex(array.shape[1:]):
                if dims[-1] != "other_feature" or index[-2] <= index[-1]:
                    pairs = zip(dims, index, strict=True)
                    where = (coordinates[d][i] if d in coordinates else i for d, i in pairs)
                    yield f"{name}[{', '.join(map(str, where))}]", array[:, *index]
