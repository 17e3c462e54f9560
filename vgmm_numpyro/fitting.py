"""`vg.fit`: from a user's arguments to a `Fit`."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from vgmm_numpyro.data import arguments
from vgmm_numpyro.data.prior_checks import checked_prior
from vgmm_numpyro.data.table import as_table
from vgmm_numpyro.families.covariance import COVARIANCES
from vgmm_numpyro.inference.ascent import DEFAULT_MAX_ITER, DEFAULT_TOL
from vgmm_numpyro.inference.progress import progress_bar
from vgmm_numpyro.mixture.prior import Prior
from vgmm_numpyro.result import Fit, matching_table
from vgmm_numpyro.solver import Settings, solve


class ConvergenceWarning(UserWarning):
    """A fit reached `max_iter` while its bound was still rising."""


def fit(
    x: Any,
    components: int | None = None,
    *,
    prior: Prior | None = None,
    covariance: str | None = None,
    sample_weight: Any = None,
    init: Any = None,
    tol: float = DEFAULT_TOL,
    max_iter: int = DEFAULT_MAX_ITER,
    seed: int = 0,
    dtype: str = "float64",
    progress: bool | None = None,
) -> Fit:
    """Fit a Bayesian Gaussian mixture by coordinate ascent on the ELBO (PRML 10.2).

    Args:
        x: An (N, D) or (N,) array, or a pandas or Polars frame.
        components: The number of slots, K. Some may stay empty. By default K is found.
        prior: Fields left out are set or learned from the data.
        covariance: "full", "tied", "diagonal", "spherical", or "auto" to choose. By default it
            is the prior's, which is "full" unless the prior came from another fit.
        sample_weight: (N,) counts. A row of weight 3 is three copies of that row.
        init: (N, K) responsibilities or a `Fit` to start from, with no search or reordering.
        tol: Stop when the score gains less than this per row. 0 runs `max_iter` iterations.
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
    if covariance is not None:
        arguments.one_of("covariance", covariance, [*COVARIANCES, "auto"])
    table = matching_table(init, x) if isinstance(init, Fit) else as_table(x)
    n_rows, columns = table.values.shape
    table, kept = arguments.weighted(table, sample_weight)
    if init is not None and not isinstance(init, Fit):
        init = arguments.checked_responsibilities(init, n_rows)[kept]
    slots = _slots(components, init, prior)
    arguments.require_room(slots or 1, n_rows, columns)
    types = list(COVARIANCES) if covariance == "auto" else [covariance or prior.covariance]
    priors = [checked_prior(replace(prior, covariance=name), slots, columns) for name in types]

    with progress_bar(progress) as tick:
        settings = Settings(slots, init, tol, max_iter, seed, dtype, tick)
        result, _ = max((solve(table, p, settings) for p in priors), key=lambda pair: pair[1])
    if tol > 0 and not result.converged:
        message = (
            f"the fit did not converge in max_iter={max_iter} iterations; "
            "raise max_iter, or pass this fit as init to go on from it"
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return result


def _slots(components: Any, init: Fit | np.ndarray | None, prior: Prior) -> int | None:
    """K, from whichever argument states it, or None if it is to be found."""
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
    return None
