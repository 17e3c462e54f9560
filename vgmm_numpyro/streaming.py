"""`fit.update`: the same problem, with the rows that were seen replaced by their summary."""

from __future__ import annotations

import warnings
from dataclasses import replace

import numpy as np

from vgmm_numpyro.data.annotations import AnnotatedRows
from vgmm_numpyro.data.arguments import require_room
from vgmm_numpyro.data.categories import in_order, places_among
from vgmm_numpyro.data.sampling import sampled
from vgmm_numpyro.data.table import Table
from vgmm_numpyro.data.units import SAMPLE_ROWS, Units, rounding_steps
from vgmm_numpyro.errors import ConvergenceWarning
from vgmm_numpyro.families.linalg import diagonal
from vgmm_numpyro.fitted import Fitted
from vgmm_numpyro.inference.past import Past
from vgmm_numpyro.mixture.prior import Prior
from vgmm_numpyro.mixture.summary import Summary, active
from vgmm_numpyro.solver import Settings, solve
from vgmm_numpyro.values import take

_FEWEST_ROWS = 20  # to show a rounding step, or a cluster


def updated(fit: Fitted, rows: AnnotatedRows) -> Fitted:
    prior = replace(fit.prior, missing=fit.prior.missing or rows.table.has_gaps)
    if fit.groups and rows.groups:
        rows.groups.among(fit.groups, "groups", strict=False)  # Refuses "1" for 1.
        prior = replace(prior, groups=in_order(list({*fit.groups, *rows.groups.names})))
    table = rows.as_new_rows_of(prior)
    require_room(fit.n_components, table.n_rows, fit.means.shape[1], table.n_groups)
    searching = "components" in fit.estimated
    if searching and fit.counts.sum() + table.count < _FEWEST_ROWS:
        message = (
            "so few rows cannot show their clusters, and an update cannot split them later; "
            "start from a larger batch, or give components"
        )
        warnings.warn(message, stacklevel=3)

    prior, past = _carried_over(fit, table, prior)
    given = prior.changed(dict.fromkeys(fit.learned))
    slots = None if searching else fit.n_components
    settings = Settings(slots, None, seed=0, tol=fit.tol or None, dtype=fit.dtype, past=past)
    result = solve(table, given.unsized() if searching else given, settings).fit
    if not result.converged:
        message = f"the update did not converge in {result.n_iter} iterations"
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    n_rows = fit.n_rows + table.n_rows
    return replace(result, n_rows=n_rows, columns=fit.columns, estimated=fit.estimated)


def _carried_over(fit: Fitted, table: Table, prior: Prior) -> tuple[Prior, Past]:
    """What was estimated, in the light of the new rows, and the old rows in their terms."""
    missed = np.zeros((fit.n_components, max(len(prior.groups), 1), fit.means.shape[1]))
    places = places_among(fit.groups, prior.groups) if fit.groups else np.zeros(1, int)
    missed[:, places] = 0 if fit.missed is None else fit.missed
    summary = fit.summary.among_groups(places, len(prior.groups)) if fit.groups else fit.summary
    sample = sampled(table, SAMPLE_ROWS, np.random.default_rng(0))
    if "resolution" in fit.estimated:
        seen = summary.count[:, None] - missed.sum(1)
        prior = replace(prior, resolution=_resolution(fit, seen, sample))
        change = (seen * (prior.blur - fit.prior.blur))[..., None] * np.eye(seen.shape[1])
        summary = replace(summary, scatter=summary.scatter + change)

    units = _units(summary, sample, fit.posterior.components.structure.across_columns)
    units.require_representable(table, fit.dtype)
    if "mean" in fit.estimated and table.count > 2 * summary.count.sum():
        prior = replace(prior, mean=units.centre)
    start, offset = units.checked_inward(prior).belief(), fit.elbo - _bound_of_summary(fit, units)
    return prior, Past(units, units.inward_summary(summary), missed, start, offset)


def _resolution(fit: Fitted, seen: np.ndarray, sample: Table) -> np.ndarray:
    """New rows can show a finer step, or the first one of a column that had been constant."""
    old, new = fit.prior.resolution, rounding_steps(sample)
    alive = active(fit.counts)
    blurred, means = seen[alive].sum(0) * fit.prior.blur, fit.summary.mean[alive]
    total = (
        diagonal(fit.summary.scatter[alive]).sum(0) + fit.counts[alive] @ (means - means[0]) ** 2
    )
    constant = total <= blurred * fit.counts.sum() / np.maximum(seen.sum(0), 1e-9) * (1 + 1e-3)
    finer = np.fmin(old, new) if sample.n_rows >= _FEWEST_ROWS else old
    return np.where(constant & ~np.isnan(new), new, finer)


def _units(summary: Summary, sample: Table, common: bool) -> Units:
    """Two rows, a deviation to either side of its mean, stand for each old component."""
    old = take(summary, active(summary.count))
    widths = np.sqrt(np.abs(diagonal(old.scatter)) / old.count[:, None])
    values = np.concatenate([old.mean - widths, old.mean + widths, sample.values])
    weights = np.concatenate([old.count / 2, old.count / 2, sample.repeated(1).weights])
    return Units.of(Table(values, sample.names, weights, has_gaps=sample.has_gaps), common=common)


def _bound_of_summary(fit: Fitted, units: Units) -> float:
    """What the summary knows of the old ELBO. The rest, for the units and the gaps, is constant."""
    summary, posterior = units.inward_summary(fit.summary), units.inward_belief(fit.posterior)
    evidence = summary.agreement(posterior.log_rho()).trace() + summary.entropy.sum()
    return float(evidence - posterior.kl(units.checked_inward(fit.prior).belief()))
