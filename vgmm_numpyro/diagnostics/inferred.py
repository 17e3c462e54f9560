"""`Inferred`: the posterior of a user's model, and all that users do with one."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from vgmm_numpyro.diagnostics.datasets import arviz_data, exported_rows, prior_draws
from vgmm_numpyro.diagnostics.dimensions import Arrays, Dimensions, with_matrices
from vgmm_numpyro.diagnostics.health import faults, figures
from vgmm_numpyro.ppl.general.reader import Reader
from vgmm_numpyro.ppl.general.runs import Run
from vgmm_numpyro.support.extras import optional
from vgmm_numpyro.support.softmax import log_sum_exp, softmax
from vgmm_numpyro.support.values import collected, take

_LOYALTY = 1.1  # A component keeps its label unless another agrees with it this much better.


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
        real = next(reader.simulations(self.sites, False, rng))[2]
        x = real[reader.observed[0]]
        rows = exported_rows(x.reshape(len(x), -1), self._count, max_rows)

        def thinned(arrays: Arrays) -> Arrays:
            return {n: a[rows] if a.shape[:1] == x.shape[:1] else a for n, a in arrays.items()}

        pointwise = (thinned(each.log_likelihood) for each in reader.readings(self.sites))
        simulated = (thinned(new) for _, new, _ in reader.simulations(self.sites, False, rng))
        groups = {
            "posterior": self.posterior,
            "sample_stats": self._run.statistics,
            "log_prior": self._log_prior,
            "log_likelihood": collected(pointwise, self._count),
            "posterior_predictive": collected(simulated, self._count),
            "observed_data": thinned(real),
        }
        if reader.has_prior:
            count = prior_draws(groups)
            drawn = reader.simulations(take(self.sites, slice(count)), True, rng)
            each = ({"prior": own, "prior_predictive": thinned(new)} for own, new, _ in drawn)
            groups |= collected(each, count)
            groups["prior"] = with_matrices(groups["prior"], self._dimensions)
        attrs = {"sampler": self.method.upper()} | self.diagnostics
        return arviz_data(groups, self._dimensions, self._run.chains, rows, attrs)

    def __repr__(self) -> str:
        found = ", ".join(f"{name} {figure:.4g}" for name, figure in self.diagnostics.items())
        heading = f"{self._count:,} draws by {self.method.upper()} of {', '.join(self.posterior)}"
        return "\n  ".join([heading, found, *self.faults])

    def _relabelled(self) -> Iterator[dict[str, Any]]:
        """Each draw is matched to the first, and that to the start, by how they share the rows."""
        reader, pivot = self._reader, None
        for reading in reader.readings(self.sites):
            shares = softmax(reading.log_joint.T)
            if pivot is None:
                pivot = shares[_best_order(shares, softmax(reader.at_start.log_joint.T))]
            order = _best_order(shares, pivot)
            yield {"order": order, "sites": reading.parameters, "log_prior": reading.log_prior}

    def _log_joint(self, args: Any, kwargs: Any) -> np.ndarray:
        """Averaged over the draws, (K, N)."""
        model = partial(self._model, *args, **kwargs)
        readings = Reader(model, take(self.sites, 0), self._reader.options).readings(self.sites)
        total = np.array(-np.inf)
        for reading, order in zip(readings, self._orders, strict=True):
            total = np.logaddexp(total, reading.log_joint.T[order])
        return total - np.log(self._count)


def _best_order(shares: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Which component stands for each of the reference's. Empty ones stay where they are."""
    agreement = np.nan_to_num(reference @ shares.T)
    np.fill_diagonal(agreement, _LOYALTY * agreement.diagonal() + 1)
    return linear_sum_assignment(agreement, maximize=True)[1]
