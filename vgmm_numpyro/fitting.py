"""`vg.fit`: from a user's arguments to a `Fit`."""

from __future__ import annotations

import hashlib
import os
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from vgmm_numpyro.archive import PathLike
from vgmm_numpyro.data import arguments
from vgmm_numpyro.data.annotations import AnnotatedRows, checked_vary
from vgmm_numpyro.data.prior_checks import checked_prior
from vgmm_numpyro.data.processes import failing_together, is_spread, require_agreement
from vgmm_numpyro.data.reading import as_table
from vgmm_numpyro.data.table import Table
from vgmm_numpyro.errors import ConvergenceWarning, InputError, InputTypeError
from vgmm_numpyro.families.covariance import CHOSEN_AMONG, COVARIANCES
from vgmm_numpyro.fitted import Fitted
from vgmm_numpyro.inference.checkpoint import Checkpoint, digest
from vgmm_numpyro.inference.default_prior import left_to_learn
from vgmm_numpyro.inference.progress import progress_bar
from vgmm_numpyro.mixture.prior import PROCESSES, Prior
from vgmm_numpyro.result import Fit
from vgmm_numpyro.solver import METHODS, Settings, solve
from vgmm_numpyro.values import flattened


def fit(
    x: Any,
    components: int | Mapping[Any, int] | None = None,
    *,
    prior: Prior | None = None,
    covariance: str | None = None,
    sample_weight: Any = None,
    groups: Any = None,
    vary: Any = None,
    labels: Any = None,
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
        x: An (N, D) or (N,) array, a pandas or Polars frame, a memory map, the path of a Parquet
            file, or a sharded `jax.Array`. NaN is a missing value.
        components: The number of slots, K. Some may stay empty. By default K is found.
            With `labels`, it is one for each class, and may be given as {class: count}.
        prior: Fields left out are set or learned from the data.
        covariance: "full", "tied", "diagonal", "spherical", "tied_spherical", or "auto" to
            choose. By default it is the prior's, which is "full" for a new one.
        sample_weight: (N,) counts. A row of weight 3 is three copies of that row.
        groups: (N,) group names. The groups share the components, and are partly pooled.
        vary: What differs by group: "weights", "means", or by default both.
        labels: (N,) class names, with None or NaN where the class is unknown.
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
    distributed = distributed or is_spread(x)
    with failing_together(distributed):  # Before the rows, which may take long to read.
        settings = Settings(
            None,
            None,
            seed=arguments.whole_number("seed", seed, 0),
            method=arguments.one_of("method", method, METHODS),
            batch_size=_checked_batch_size(batch_size, method, distributed),
            tol=None if tol is None else arguments.checked_tol(tol),
            max_iter=None if max_iter is None else arguments.whole_number("max_iter", max_iter, 1),
            dtype=arguments.checked_dtype(dtype),
        )
        if not isinstance(prior := Prior() if prior is None else prior, Prior):
            raise InputTypeError(f"prior must be a vg.Prior, not {type(prior).__name__}")
        if not isinstance(checkpoint, str | os.PathLike | None):
            raise InputTypeError(f"checkpoint must be a path, not {checkpoint!r}")
        if not isinstance(components, Mapping | None):
            arguments.require_room(arguments.whole_number("components", components, 1), 1, 1, 0)
        covariance = prior.covariance if covariance is None else covariance
        arguments.one_of("covariance", covariance, [*COVARIANCES, "auto"])
        arguments.one_of("prior.process", prior.process, PROCESSES)
        vary = checked_vary(vary, prior, groups is not None)

    table_of = init.matching_table if isinstance(init, Fit) else as_table
    rows = AnnotatedRows.read(table_of, x, (sample_weight, groups, labels), distributed)
    if rows.table.count < 1.5 < rows.table.n_rows / 2:
        message = "sample_weight counts rows, and these add up to about one; divide by their mean"
        warnings.warn(message, stacklevel=2)
    n_rows, columns = rows.table.n_rows, rows.table.values.shape[1]

    with failing_together(distributed):
        prior = rows.recorded_in(prior, vary, components)
        table = rows.under(prior)
        if init is not None and not isinstance(init, Fit):
            init = arguments.checked_responsibilities(init, rows.n_given)[rows.kept]
        slots = _slots(
            len(prior.classes) if isinstance(components, Mapping) else components, init, prior
        )
        arguments.require_room(slots or 1, n_rows, columns, table.n_groups)
        priors = _candidates(prior, covariance, slots, columns)
        batch_size = arguments.checked_batch_size(batch_size, n_rows)
        settings = replace(settings, slots=slots, init=init, batch_size=batch_size)

    if distributed or checkpoint is not None:
        digests = _digests(table, priors, settings)
        require_agreement(table.from_all(digests | {"checkpoint": checkpoint is None}))
        if checkpoint is not None:
            settings = replace(settings, checkpoint=Checkpoint.at(checkpoint, table, digests))
    with progress_bar(progress) as tick:
        result = (_best if method == "cavi" else _stochastic)(
            table, priors, replace(settings, tick=tick)
        )
    if tol != 0 and not result.converged:
        message = (
            f"the fit did not converge in max_iter={result.n_iter} iterations; "
            "raise max_iter, or pass this fit as init to go on from it"
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return Fit.of(result)


def _digests(table: Table, priors: list[Prior], settings: Settings) -> dict[str, str]:
    """What tells one call from another, by argument."""
    prior, init = priors[0], settings.init
    texts = {name: getattr(settings, name) for name in ("seed", "method", "batch_size", "dtype")}
    texts |= dict(zip(("tol", "max_iter"), settings.stopping, strict=True))
    texts |= {"components": settings.slots, "covariance": [each.covariance for each in priors]}
    texts |= {"vary": prior.vary, "groups": prior.groups, "labels": prior.classes}
    texts["prior"] = prior.process, list(prior.given()), digest(prior.given().values())
    arrays = (
        flattened(a=init.prior, b=init.posterior).values() if isinstance(init, Fitted) else [init]
    )
    texts["init"] = init is not None and table.from_all(digest(arrays))
    return {name: hashlib.sha256(repr(text).encode()).hexdigest() for name, text in texts.items()}


def _checked_batch_size(batch_size: Any, method: str, distributed: bool) -> int | None:
    if method == "cavi" and batch_size is not None:
        raise InputError('batch_size needs method="svi" or method="natural"')
    if distributed and (method == "svi" or batch_size is not None):
        raise InputError('several processes cannot take method="svi" or a batch_size')
    return arguments.checked_batch_size(batch_size, np.inf)


def _candidates(prior: Prior, covariance: str, slots: int | None, columns: int) -> list[Prior]:
    """The checked prior for each type of covariance to try. "auto" skips those it rules out."""
    if slots and prior.classes:
        prior = replace(prior, classes=prior.classes + (None,) * (slots - len(prior.classes)))
    priors, errors = [], []
    for name in CHOSEN_AMONG if covariance == "auto" else [covariance]:
        try:
            priors.append(checked_prior(replace(prior, covariance=name), slots, columns))
        except InputError as error:
            errors.append(error)
    if not priors:
        raise errors[0]
    return priors


def _best(table: Table, priors: list[Prior], settings: Settings) -> Fitted:
    solutions = [solve(table, prior, settings) for prior in priors]
    return max(solutions, key=lambda solution: solution.merit).fit


def _stochastic(table: Table, priors: list[Prior], settings: Settings) -> Fitted:
    """Whatever of K and the prior is not given comes from the default fit."""
    if settings.slots and len(priors) == 1 and not left_to_learn(priors[0], table.count, 1).fields:
        return _best(table, priors, settings)
    usual = replace(settings, init=None, tol=None, max_iter=None, method="cavi", batch_size=None)
    default = _best(table, priors, replace(usual, checkpoint=settings.checkpoint.of("default")))
    settings, prior = replace(settings, slots=default.n_components), default.prior
    if settings.init is not None and "group_base" in default.learned:
        # The base has an entry for each component, in the default's order. The start has its own.
        ordered = replace(usual, slots=settings.slots, init=settings.init, checkpoint=Checkpoint())
        prior = _best(table, [replace(prior, group_base=None)], ordered).prior
    result = _best(table, [prior], settings)
    if result.converged:
        warn_if_local(result, default)
    return replace(result, learned=default.learned, estimated=default.estimated)


def warn_if_local(result: Fitted, default: Fitted) -> None:
    """Say so if `result` ended well short of a default fit under the same prior."""
    if (gap := default.elbo - result.elbo) > 1 + 1e-3 * result.counts.sum():
        message = (
            f"this start led to a local optimum, {gap:.1f} nats below the default fit's; "
            "try another seed, or pass init"
        )
        warnings.warn(message, ConvergenceWarning, stacklevel=4)


def _slots(components: Any, init: Fit | np.ndarray | None, prior: Prior) -> int | None:
    """K, from whichever argument states it, or None if it is to be found."""
    if components is not None:
        components = arguments.whole_number("components", components, 1)
    if init is not None:
        in_init = init.n_components if isinstance(init, Fit) else init.shape[1]
        if components not in (None, in_init):
            raise InputError(f"components={components}, but init has {in_init} components")
        components = int(in_init)
    stated = [len(f) for f in (prior.concentration, prior.group_base) if np.ndim(f) == 1]
    slots: int | None = next(iter(filter(None, [components, *stated, len(prior.classes)])), None)
    if slots and slots < len(prior.classes):
        raise InputError(
            f"labels needs {len(prior.classes)} components, but there are only {slots}"
        )
    return slots
