"""`vg.fit`: from a user's arguments to a `Fit`."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from vgmm_numpyro.data import arguments
from vgmm_numpyro.data.table import as_table
from vgmm_numpyro.data.units import Units
from vgmm_numpyro.inference.ascent import DEFAULT_TOL, ascend
from vgmm_numpyro.inference.backend import hold_rows
from vgmm_numpyro.inference.default_prior import completed
from vgmm_numpyro.inference.ordering import best_order, reordered
from vgmm_numpyro.inference.progress import progress_bar
from vgmm_numpyro.inference.starts import best_of_restarts, from_responsibilities
from vgmm_numpyro.mixture.prior import Prior
from vgmm_numpyro.result import Fit, matching_table


class ConvergenceWarning(UserWarning):
    """A fit reached `max_iter` while its bound was still rising."""


def fit(
    x: Any,
    components: int | None = None,
    *,
    prior: Prior | None = None,
    init: Any = None,
    tol: float = DEFAULT_TOL,
    max_iter: int = 1000,
    seed: int = 0,
    dtype: str = "float64",
    progress: bool | None = None,
) -> Fit:
    """Fit a Bayesian Gaussian mixture by coordinate ascent on the ELBO (PRML 10.2).

    Args:
        x: An (N, D) or (N,) array, or a pandas or Polars frame.
        components: The number of slots, K. Those that the data do not need stay empty.
        prior: Fields left out are set from the data.
        init: (N, K) responsibilities or a `Fit` to start from, with no restarts or reordering.
        tol: Stop when the bound gains less than this per row. 0 runs `max_iter` iterations.
        max_iter: The most iterations to run.
        seed: Seeds the starts. The same call gives the same result.
        dtype: "float64" or "float32", for the pass over the rows.
        progress: Whether to show a bar. By default, on long fits in a terminal or notebook.
    """
    tol, dtype = arguments.checked_tol(tol), arguments.checked_dtype(dtype)
    max_iter = arguments.whole_number("max_iter", max_iter, 1)
    seed = arguments.whole_number("seed", seed, 0)
    prior = Prior() if prior is None else prior
    if not isinstance(prior, Prior):
        raise TypeError(f"prior must be a vg.Prior, not {type(prior).__name__}")
    table = matching_table(init, x) if isinstance(init, Fit) else as_table(x)
    n_rows, columns = table.values.shape
    if init is not None and not isinstance(init, Fit):
        init = arguments.checked_responsibilities(init, n_rows)
    components = _slots(components, init, prior)
    arguments.require_room(components, n_rows, columns)
    prior = arguments.checked_prior(prior, components, columns)

    units = Units.of(table, dtype)
    prior = completed(prior, units, components)
    belief = units.inward(prior.belief())
    with progress_bar(progress) as tick, hold_rows(table, units, components, dtype) as rows:
        if init is None:
            start = best_of_restarts(table, units, belief, seed, max_iter, tick)
        elif isinstance(init, Fit):
            start, _ = rows.sweep(units.inward(init.posterior).log_rho())
        else:
            start = from_responsibilities(table, units, init)
        ascent = ascend(
            rows, belief, start, tol=tol, max_iter=max_iter, relabel=init is None, tick=tick
        )

    posterior, counts = ascent.state.posterior, ascent.state.counts
    if init is None:
        order = best_order(counts, belief.weights)
        posterior, counts = reordered(posterior, order), counts[order]
    if tol > 0 and not ascent.converged:
        message = (
            f"the fit did not converge in max_iter={max_iter} iterations; "
            "raise max_iter, or pass this fit as init to go on from it"
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    trace = np.array(ascent.trace) + rows.count * units.log_jacobian
    return Fit(
        prior=prior,
        posterior=units.outward(posterior),
        counts=counts,
        elbo=float(trace[-1]),
        elbo_trace=trace,
        converged=ascent.converged,
        n_rows=n_rows,
        columns=table.names,
        tol=tol,
        dtype=dtype,
    )


def _slots(components: Any, init: Fit | np.ndarray | None, prior: Prior) -> int:
    """K, from whichever argument states it."""
    if components is not None:
        components = arguments.whole_number("components", components, 1)
    if init is not None:
        in_init = init.n_components if isinstance(init, Fit) else init.shape[1]
        if components not in (None, in_init):
            raise ValueError(f"components={components}, but init has {in_init} components")
        return int(in_init)
    if components is not None:
        return int(components)
    if np.ndim(prior.concentration) == 1:
        return len(np.asarray(prior.concentration))
    raise ValueError("give the number of components, as in vg.fit(x, 3)")
