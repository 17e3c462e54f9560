"""`fit.update`: the same problem, with the rows that were seen replaced by their summary."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from vgmm_numpyro.api.fit import Fit
from vgmm_numpyro.api.fitting import read_rows
from vgmm_numpyro.api.options import Settings, require_room
from vgmm_numpyro.api.solver import solve
from vgmm_numpyro.data import scaling
from vgmm_numpyro.data.annotations import numbered_as
from vgmm_numpyro.data.categories import Categories, in_order, places_among
from vgmm_numpyro.data.processes import Processes, is_spread
from vgmm_numpyro.data.sampling import gather_sample
from vgmm_numpyro.data.table import Table, rounding_noise
from vgmm_numpyro.data.units import Units
from vgmm_numpyro.errors import ConvergenceWarning
from vgmm_numpyro.inference.estep.summarised import Past
from vgmm_numpyro.parts.compose import compose, in_units, kinds
from vgmm_numpyro.parts.prior import Prior
from vgmm_numpyro.parts.summary import Summary
from vgmm_numpyro.support.diagonal import Diagonal
from vgmm_numpyro.support.linalg import diagonal
from vgmm_numpyro.support.values import take

_FEWEST_ROWS = 20  # to show a rounding step, or a cluster


def updated(fit: Fit, x: Any, by_row: tuple[Any, Any, Any], distributed: bool) -> Fit:
    table, _ = read_rows(fit.matching_table, x, by_row, Processes(distributed or is_spread(x)))
    prior = replace(fit.prior, missing=fit.prior.missing or table.has_gaps)
    if fit.groups and table.groups:
        Categories(table.groups, table.group).among(
            fit.groups, "groups", strict=False
        )  # Refuses "1" for 1.
        prior = replace(prior, groups=in_order(list({*fit.groups, *table.groups})))
    table = numbered_as(table, prior.groups, prior.classes, needs_labels=False)
    require_room(fit.n_components, table, prior)
    searching = "components" in fit.estimated
    if searching and fit.counts.sum() + table.count < _FEWEST_ROWS:
        message = (
            "so few rows cannot show their clusters, and an update cannot split them later; "
            "start from a larger batch, or give components"
        )
        warnings.warn(message, stacklevel=3)

    prior, past = _carried_over(fit, table, prior)
    given = prior.changed(dict.fromkeys(fit.learned))
    size = None if searching else fit.n_components
    settings = Settings(size, tol=fit.tol or None, dtype=fit.dtype, past=past)
    result = solve(table, given.unsized() if searching else given, settings).fit
    if not result.converged:
        message = f"the update did not converge in {result.n_iter} iterations"
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    n_rows = fit.n_rows + table.n_rows
    return replace(result, n_rows=n_rows, columns=fit.columns, estimated=fit.estimated)


def _carried_over(fit: Fit, table: Table, prior: Prior) -> tuple[Prior, Past]:
    """What was estimated, in the light of the new rows, and the old rows in their terms."""
    missed = np.zeros((fit.n_components, max(len(prior.groups), 1), fit.n_columns))
    places = places_among(fit.groups, prior.groups) if fit.groups else np.zeros(1, int)
    missed[:, places] = 0 if fit.missed is None else fit.missed
    summary = fit.summary.among_groups(places, len(prior.groups)) if fit.groups else fit.summary
    sample = gather_sample(table, scaling.SAMPLE_ROWS, np.random.default_rng(0))
    if "resolution" in fit.estimated:
        seen = summary.count[:, None] - missed.sum(1)
        prior = replace(prior, resolution=_resolution(fit, seen, sample))
        change = seen * (rounding_noise(prior.resolution) - rounding_noise(fit.prior.resolution))
        moments = replace(summary.statistics, scatter=summary.scatter + Diagonal(change))
        summary = replace(summary, statistics=moments)

    units = kinds(prior)[1].units(prior, _with_stand_ins(summary, sample), "float64")
    scaling.require_representable(table, units, fit.dtype)
    if "mean" in fit.estimated and table.count > 2 * summary.count.sum():
        prior = replace(prior, mean=units.centre)
    start, offset = compose(in_units(prior, units)), fit.elbo - _bound_of_summary(fit, units)
    return prior, Past(units, summary.rescaled(units.inward), missed, start, offset)


def _resolution(fit: Fit, seen: np.ndarray, sample: Table) -> np.ndarray:
    """New rows can show a finer step, or the first one of a column that had been constant."""
    old, new = fit.prior.resolution, scaling.rounding_steps(sample)
    alive = fit.summary.active
    noise, means = seen[alive].sum(0) * rounding_noise(old), fit.summary.mean[alive]
    total = (
        diagonal(fit.summary.scatter[alive]).sum(0) + fit.counts[alive] @ (means - means[0]) ** 2
    )
    constant = total <= noise * fit.counts.sum() / np.maximum(seen.sum(0), 1e-9) * (1 + 1e-3)
    finer = np.fmin(old, new) if sample.n_rows >= _FEWEST_ROWS else old
    return np.where(constant & ~np.isnan(new), new, finer)


def _with_stand_ins(summary: Summary, sample: Table) -> Table:
    """Two rows, a deviation to either side of its mean, stand for each old component."""
    old = take(summary, summary.active)
    if not hasattr(old.statistics, "scatter"):  # Such components are fitted in the rows' units.
        return sample
    widths = np.sqrt(np.abs(diagonal(old.scatter)) / old.count[:, None])
    values = np.concatenate([old.mean - widths, old.mean + widths, sample.values])
    weights = np.concatenate([old.count / 2, old.count / 2, sample.copies])
    return Table(values, sample.names, weights, has_gaps=sample.has_gaps)


def _bound_of_summary(fit: Fit, units: Units) -> float:
    """What the summary knows of the old ELBO. The rest, for the units and the gaps, is constant."""
    summary, posterior = fit.summary.rescaled(units.inward), fit.posterior.rescaled(units.inward)
    evidence = posterior.log_joint().total(summary).trace() + summary.entropy.sum()
    return float(evidence - posterior.kl(compose(in_units(fit.prior, units))))
