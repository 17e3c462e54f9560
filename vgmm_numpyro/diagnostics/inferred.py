"""`Inferred`: the posterior of a user's model, and all that users do with one."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from vgmm_numpyro.data.frames import as_frame
from vgmm_numpyro.data.table import Names
from vgmm_numpyro.diagnostics.datasets import arviz_data, exported_rows, prior_draws
from vgmm_numpyro.diagnostics.derived import with_matrices
from vgmm_numpyro.diagnostics.dimensions import Arrays, Dimensions
from vgmm_numpyro.diagnostics.health import faults, figures
from vgmm_numpyro.errors import InputError
from vgmm_numpyro.ppl.general.reader import Reader
from vgmm_numpyro.ppl.general.runs import Run
from vgmm_numpyro.support.extras import optional
from vgmm_numpyro.support.softmax import log_sum_exp, softmax
from vgmm_numpyro.support.values import collected, take

_MARGIN = 1.1  # A component keeps its label unless another agrees with it this much better.


class Inferred:
    """The result of `vg.infer`.

    Attributes:
        method: "nuts" or "svi".
        sites: Each latent site's draws as they were made, for NumPyro's `Predictive`.
        posterior: The draws that ArviZ gets: with the deterministic sites and `covariance`, and
            with the components in the start's order.
        diagnostics: The figures that the draws were judged by.
        faults: A sentence for each that failed.
    """

    def __init__(
        self, model: Callable[..., Any], reader: Reader, run: Run, dimensions: Dimensions, seed: int
    ) -> None:
        self._model, self._reader, self._run = model, reader, run
        self._dimensions, self._seed = dimensions, seed
        self.method, self.sites, self._count = run.method, run.values, run.n_draws
        found = collected(self._relabelled(), self._count)
        self._orders, self._log_prior = found["order"], found["log_prior"]
        self.posterior = dimensions.in_order(
            with_matrices(found["sites"], dimensions), self._orders
        )

    @cached_property
    def diagnostics(self) -> dict[str, float]:
        return figures(self._run, self.posterior, self._orders)

    @property
    def faults(self) -> list[str]:
        shapes = {name: array.shape[1:] for name, array in self.posterior.items()}
        size, dims = self._dimensions.size, self._dimensions.of
        unmarked = [n for n, s in shapes.items() if "component" not in dims(n, s)]
        own = [name for name in unmarked if not name.startswith("prior_")]
        suspects = [name for name in own if {size, size - 1} & set(shapes[name])]
        return faults(self.diagnostics, self._count, suspects)

    def log_prob(self, *args: Any, **kwargs: Any) -> np.ndarray:
        """The log predictive density of each row, (N,). The arguments are the model's."""
        return log_sum_exp(self._log_joint(args, kwargs))

    def predict_proba(self, *args: Any, **kwargs: Any) -> np.ndarray:
        """Each component's probability under the predictive, (N, K)."""
        return softmax(self._log_joint(args, kwargs)).T

    def to_arviz(self, max_rows: int | None = None) -> Any:
        """The posterior, likelihood, prior and both predictives. `max_rows` is `vg.to_arviz`'s."""
        optional("arviz")  # Say so now, not after the work.
        reader, rng = self._reader, np.random.default_rng(self._seed)
        first = next(reader.simulations(self.sites, False, rng))
        x = first.observed[reader.target.outline.rows]
        weighed = np.flatnonzero(np.broadcast_to(first.row_weight, len(x)))
        rows = exported_rows(x.reshape(len(x), -1)[weighed], self._count, max_rows)
        places = weighed[rows]

        def thinned(arrays: Arrays) -> Arrays:
            return {n: a[places] if a.shape[:1] == x.shape[:1] else a for n, a in arrays.items()}

        pointwise = (thinned(each.log_likelihood) for each in reader.readings(self.sites))
        simulated = (thinned(s.replicated) for s in reader.simulations(self.sites, False, rng))
        groups = {
            "posterior": self.posterior,
            "sample_stats": self._run.statistics,
            "log_prior": self._log_prior,
            "log_likelihood": collected(pointwise, self._count),
            "posterior_predictive": collected(simulated, self._count),
            "observed_data": thinned(first.observed),
        }
        count = prior_draws(groups)
        drawn = reader.simulations(take(self.sites, slice(count)), True, rng)
        each = ({"prior": s.parameters, "prior_predictive": thinned(s.replicated)} for s in drawn)
        prior = collected(each, count)
        if not any(np.isnan(prior["prior"][name]).all() for name in self.sites):
            groups |= prior | {"prior": with_matrices(prior["prior"], self._dimensions)}
        groups = {name: arrays for name, arrays in groups.items() if arrays}
        attrs = {"sampler": self.method.upper()} | self.diagnostics
        return arviz_data(groups, self._dimensions, self._run.chains, rows, attrs)

    def __repr__(self) -> str:
        found = ", ".join(f"{name} {figure:.4g}" for name, figure in self.diagnostics.items())
        heading = f"{self._count:,} draws by {self.method.upper()} of {', '.join(self.posterior)}"
        return "\n  ".join([heading, found, *self.faults])

    def _relabelled(self) -> Iterator[dict[str, Any]]:
        """Each draw is matched to the first, and that to the start, by how they share the rows."""
        reader, size, pivot = self._reader, self._dimensions.size, None
        at_start = softmax(reader.reading(reader.target.first_values).log_joint.T)[:size]
        for reading in reader.readings(self.sites):
            shares = softmax(reading.log_joint.T)[:size]
            if pivot is None:
                pivot = shares[_best_order(shares, at_start)]
            order = np.r_[_best_order(shares, pivot), len(shares) : size]
            yield {"order": order, "sites": reading.parameters, "log_prior": reading.log_prior}

    def _log_joint(self, args: Any, kwargs: Any) -> np.ndarray:
        """Averaged over the draws, (K, N)."""
        require_column_order([*args, *kwargs.values()], self._dimensions.columns)
        reader = Reader(partial(self._model, *args, **kwargs), self._reader.target)
        total, others = np.array(-np.inf), np.arange(self._dimensions.size, reader.n_components)
        for reading, order in zip(reader.readings(self.sites), self._orders, strict=True):
            total = np.logaddexp(
                total, reading.log_joint.T[np.r_[order, others][: reader.n_components]]
            )
        return total - np.log(self._count)


def require_column_order(arguments: list[Any], columns: Names | None) -> None:
    """The blocks take columns by position."""
    for argument in arguments:
        own = tuple(getattr(as_frame(argument), "columns", ()))
        if columns and own != columns and set(own) == set(columns):
            raise InputError(
                f"the frame has the columns {own}; put them in the fit's order, {columns}"
            )


def _best_order(shares: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Which component stands for each of the reference's. Empty ones stay where they are."""
    agreement = np.nan_to_num(reference @ shares.T)
    np.fill_diagonal(agreement, _MARGIN * agreement.diagonal() + 1)
    return linear_sum_assignment(agreement, maximize=True)[1]
