"""`vg.fit`: from a user's arguments to a `Fit`."""

from __future__ import annotations

import hashlib
import os
import warnings
from collections.abc import Mapping
from dataclasses import replace
from operator import attrgetter
from typing import Any

import numpy as np

from vgmm_numpyro.api import options
from vgmm_numpyro.api.fit import Fit, Recent
from vgmm_numpyro.api.options import Settings
from vgmm_numpyro.api.reading import Reading, read_rows
from vgmm_numpyro.api.solver import Solution, solve
from vgmm_numpyro.data import arguments
from vgmm_numpyro.data.annotations import numbered_as
from vgmm_numpyro.data.extras import (
    Extras,
    gather_has_errors,
    gather_unknown_covariates,
)
from vgmm_numpyro.data.ordering import gather_in_order
from vgmm_numpyro.data.processes import Processes, is_spread
from vgmm_numpyro.data.table import UNKNOWN, Table
from vgmm_numpyro.distributions.covariance import LOW_RANK
from vgmm_numpyro.errors import ConvergenceWarning, InputError, InputTypeError
from vgmm_numpyro.inference.optimise.checkpoint import Checkpoint, digest
from vgmm_numpyro.inference.optimise.driver import Monitor, progress_bar
from vgmm_numpyro.parts.compose import left_out
from vgmm_numpyro.parts.family import Family
from vgmm_numpyro.parts.prior import BY_COMPONENT, Prior
from vgmm_numpyro.support.archive import PathLike
from vgmm_numpyro.support.values import flattened

_MERIT = attrgetter("merit")
_HANDFUL = 30  # So few rows may not show their clusters.


def fit(
    x: Any,
    components: int | Mapping[Any, int] | None = None,
    *,
    prior: Prior | None = None,
    covariance: str | None = None,
    tails: str | None = None,
    family: Family | None = None,
    categorical: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    vary: Any = None,
    labels: Any = None,
    mean_covariates: Any = None,
    weight_covariates: Any = None,
    errors: Any = None,
    init: Any = None,
    method: str = "cavi",
    batch_size: int | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
    seed: int = 0,
    dtype: str = "float64",
    progress: bool | None = None,
    checkpoint: PathLike | None = None,
    distributed: bool = False,
) -> Fit:
    """Fit a Bayesian Gaussian mixture by raising its ELBO (PRML 10.2).

    Args:
        x: An (N, D) or (N,) array, a data frame, a memory map, the path of a Parquet
            file, or a sharded `jax.Array`. NaN is a missing value.
        components: The number of components, K. Some may stay empty. By default K is found.
            With `labels`, it is one for each class, and may be given as {class: count}.
        prior: Fields left out are set or learned from the data.
        covariance: "full", "tied", "diagonal", "spherical", "tied_spherical", "low_rank",
            or "auto" to choose. By default it is the prior's, or else "full". A wide table gets
            "low_rank" if it has factors, and otherwise "diagonal".
        tails: "gaussian", "student" for Student-t components, or "auto" to choose. By default
            they are the prior's, which are "gaussian" for a new one.
        family: Your own conjugate components, in place of Gaussians.
        categorical: Columns, by name or position, to take as categories. A frame's text,
            categorical and boolean columns are, and so are those of 0 and 1, unless this is `[]`.
        sample_weight: (N,) counts. A row of weight 3 is three copies of that row.
        groups: (N,) group names. The groups share the components, and are partly pooled.
        vary: What differs by group: "weights", "means", or by default both.
        labels: (N,) class names, with None or NaN where the class is unknown.
        mean_covariates: (N, P) values that each component's mean is linear in.
        weight_covariates: (N, P) values that the weights' logits are linear in.
        errors: Known errors of measurement, as (N, D) standard deviations or (N, D, D)
            covariances. The components then describe the true values.
        init: (N, K) responsibilities or a `Fit` to start from, with no search or reordering.
        method: "cavi" for the closed form, "svi" for NumPyro's SVI on the guide, or "natural" for
            natural-gradient steps. The last two take K and the prior from the closed form.
        batch_size: The rows in each step of "svi" or "natural". By default, all of them.
        tol: Stop when the score gains less than this per row. 0 runs `max_iter` iterations.
        max_iter: The most iterations or steps to run.
        seed: Seeds the starts. The same call gives the same result.
        dtype: "float64" or "float32", for the pass over the rows.
        progress: Whether to show a bar. By default, on long fits in a terminal or notebook.
        checkpoint: A path to keep the fit's progress in. The same call resumes from it.
        distributed: Whether `x` is this process's share of the rows, under `jax.distributed`.
    """
    processes = Processes(distributed or is_spread(x))
    with processes.failing_together():  # Before the rows, which may take long to read.
        settings = Settings(None, None, seed, method, batch_size, tol, max_iter, dtype)
        settings = settings.checked(processes.distributed)
        components = options.checked_components(components)
        priors = options.rival_priors(
            prior, vary, groups is not None, covariance=covariance, tails=tails, family=family
        )
        if not isinstance(checkpoint, str | os.PathLike | None):
            raise InputTypeError(f"checkpoint must be a path, not {checkpoint!r}")

    start = init if isinstance(init, Fit) else None
    extras = Extras(
        mean_covariates=mean_covariates, weight_covariates=weight_covariates, errors=errors
    )
    reading = Reading(priors[0], start, categorical, extras)
    table, kept = read_rows(reading.table_of, x, (sample_weight, groups, labels), processes)
    table = reading.with_codes(table)
    table, noisy = gather_unknown_covariates(table), gather_has_errors(table)
    with processes.failing_together():
        init_size = init.n_components if isinstance(init, Fit) else None
        if init is not None and not isinstance(init, Fit):
            n_given = len(table.values if isinstance(kept, slice) else kept)
            init = arguments.checked_responsibilities(init, n_given)[kept]
            init_size = init.shape[1]
        classes, size = options.classes_and_size(table.classes, components, init_size, priors[0])
        table = numbered_as(table, table.groups, classes)
        priors = options.suited_to(table, priors, size, noisy, init)
    _warn_if_light(table, priors[0])
    batch_size = arguments.checked_batch_size(batch_size, table.n_rows)
    settings = replace(settings, size=size, init=init, batch_size=batch_size)

    kept_progress = _checkpoint(checkpoint, table, priors, settings)
    rows = gather_in_order(table, batch_size is None) if _has_choices(table, settings) else table
    with progress_bar(progress) as tick:
        settings = replace(settings, monitor=Monitor(tick, kept_progress))
        result = (_best if method == "cavi" else _under_default_prior)(rows, priors, settings)
    if tol != 0 and not result.converged:
        message = (
            f"the fit did not converge in max_iter={result.n_iter} iterations; "
            "raise max_iter, or pass this fit as init to go on from it"
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    recent = Recent.of(None, table) if table.n_rows < _HANDFUL else None
    return replace(result, n_rows=table.n_rows, recent=recent)


def _has_choices(table: Table, settings: Settings) -> bool:
    """Whether the fit draws starts among the rows, so that their order could matter."""
    one_each = len(set(table.classes)) == settings.size and UNKNOWN not in table.label
    fixed = all(table.processes.gather(np.array(one_each))) or settings.size == 1
    return not fixed and settings.init is None and settings.tol != 0


def _warn_if_light(table: Table, prior: Prior) -> None:
    count = table.count / (prior.design_effect or 1)
    if table.n_rows > 3 and count < min(table.n_rows, _HANDFUL):
        message = (
            f"sample_weight counts rows, and these add up to only {count:.3g}; "
            "multiply shares or densities up to the number of observations"
            if count == table.count
            else f"under a design effect of {prior.design_effect:,.4g}, these rows count as only "
            f"{count:.3g}; lower it, or leave it out to have it estimated"
        )
        warnings.warn(message, stacklevel=3)


def _checkpoint(
    path: PathLike | None, table: Table, priors: list[Prior], settings: Settings
) -> Checkpoint:
    """Open it, once sure that the call is the same in every process, and the same as before."""
    if path is None and not table.processes.distributed:
        return Checkpoint()
    prior, init = priors[-1], settings.init
    texts = {name: getattr(settings, name) for name in ("seed", "method", "batch_size", "dtype")}
    texts |= dict(zip(("tol", "max_iter"), settings.stopping, strict=True))
    texts |= {name: [getattr(each, name) for each in priors] for name in ("covariance", "tails")}
    texts |= {"components": settings.size, "family": type(prior.family).__name__}
    texts |= {"vary": prior.vary, "groups": prior.groups, "labels": prior.classes}
    texts["prior"] = (
        prior.process,
        prior.design_effect,
        list(prior.given()),
        prior.covariates,
        prior.levels,
    )
    texts["prior"] += (digest(flattened(prior, "").values()),)
    start = {"prior": init.prior, "posterior": init.posterior} if isinstance(init, Fit) else init
    texts["init"] = init is not None and table.processes.gather_json(
        digest(flattened(start, "").values())
    )
    digests = {
        name: hashlib.sha256(repr(text).encode()).hexdigest() for name, text in texts.items()
    }
    calls = table.processes.gather_json(digests | {"checkpoint": path is None})
    if differing := [name for name in calls[0] if any(c[name] != calls[0][name] for c in calls)]:
        raise InputError(f"every process must pass the same {' and '.join(differing)}")
    return Checkpoint() if path is None else Checkpoint.at(path, table, digests)


def _best(table: Table, priors: list[Prior], settings: Settings) -> Fit:
    by_form = {(prior.covariance, prior.tails): prior for prior in priors}
    low_rank, diagonal = (by_form.get((form, "gaussian")) for form in (LOW_RANK, "diagonal"))
    if low_rank is None or diagonal is None:
        return max((solve(table, prior, settings) for prior in priors), key=_MERIT).fit
    others = [solve(table, p, settings) for p in priors if p is not low_rank and p is not diagonal]
    return max(
        [*others, _low_rank_or_diagonal(table, low_rank, diagonal, settings)], key=_MERIT
    ).fit


def _low_rank_or_diagonal(
    table: Table, low_rank: Prior, diagonal: Prior, settings: Settings
) -> Solution:
    """Diagonal is the case of no factors. It has heavier tails, and its clusters can be joined."""
    try:
        nesting = solve(table, low_rank, settings)
    except InputError:  # It alone refuses far outliers. Any other fault is raised again.
        return solve(table, diagonal, settings)
    if nesting.fit.ranks.any():
        return nesting
    simpler = solve(table, diagonal, settings)
    return simpler if simpler.fit.n_active >= nesting.fit.n_active else nesting


def _under_default_prior(table: Table, priors: list[Prior], settings: Settings) -> Fit:
    """Whatever of K and the prior is not given comes from the default fit."""
    if settings.size and len(priors) == 1 and not left_out(priors[0], "learned"):
        return _best(table, priors, settings)
    usual = Settings(settings.size, seed=settings.seed, dtype=settings.dtype)
    default = _best(table, priors, replace(usual, monitor=settings.monitor.of("default")))
    settings, prior = replace(settings, size=default.n_components), default.prior
    if settings.init is not None and (own := default.learned & set(BY_COMPONENT)):
        # What was learned of each component is in the default's order, and the start has its own.
        ordered = replace(usual, size=settings.size, init=settings.init)
        prior = _best(table, [prior.changed(dict.fromkeys(own))], ordered).prior
    result = _best(table, [prior], settings)
    if result.converged:
        warn_if_local(result, default)
    return replace(result, learned=default.learned, estimated=default.estimated)


def warn_if_local(result: Fit, default: Fit) -> None:
    """Say so if `result` ended well short of a default fit under the same prior."""
    if (gap := default.elbo - result.elbo) > 1 + 1e-3 * result.summary.count.sum():
        message = (
            f"this start led to a local optimum, {gap:.1f} nats below the default fit's; "
            "try another seed, or pass init"
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=4)
