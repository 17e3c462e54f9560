"""`fit.update`: the same problem, with the rows that were seen replaced by their summary."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from vgmm_numpyro.api.fit import Fit, Recent
from vgmm_numpyro.api.options import Settings, require_room
from vgmm_numpyro.api.reading import Reading, read_rows
from vgmm_numpyro.api.solver import solve
from vgmm_numpyro.data import scaling
from vgmm_numpyro.data.annotations import numbered_as, renumbered
from vgmm_numpyro.data.categories import Categories, in_order, places_among
from vgmm_numpyro.data.coding import with_codes
from vgmm_numpyro.data.extras import (
    Extras,
    gather_has_errors,
    gather_unknown_covariates,
    require_covariates,
    require_errors,
)
from vgmm_numpyro.data.levels import Levels
from vgmm_numpyro.data.ordering import gather_in_order
from vgmm_numpyro.data.processes import Processes, is_spread
from vgmm_numpyro.data.sampling import gather_sample
from vgmm_numpyro.data.table import Names, Table, rounding_noise
from vgmm_numpyro.data.ties.design_effect import FEWEST_ROWS, LEAST_EFFECT, gather_repeats
from vgmm_numpyro.data.ties.resolution import gather_resolution
from vgmm_numpyro.data.units import Units
from vgmm_numpyro.errors import ConvergenceWarning
from vgmm_numpyro.inference.estep.summarised import Past
from vgmm_numpyro.parts.compose import compose, in_units, kinds
from vgmm_numpyro.parts.prior import Prior
from vgmm_numpyro.parts.summary import Summary
from vgmm_numpyro.support.linalg import diagonal
from vgmm_numpyro.support.values import flattened, restored, take

_RECENT_ROWS = 256  # Smaller batches are held until they add up to this.


def updated(
    fit: Fit, x: Any, by_row: tuple[Any, Any, Any], extras: Extras, distributed: bool
) -> Fit:
    """`before` is the fit whose summary stands for the rows that are gone, if any are."""
    reading = Reading(fit.prior, fit, None, extras)
    table, _ = read_rows(reading.table_of, x, by_row, Processes(distributed or is_spread(x)))
    require_covariates(table.extras, fit.prior.covariates)
    table = reading.with_codes(table)
    fit = _with_levels(fit, table.levels)
    table, noisy = _numbered(fit, table), fit.prior.errors or gather_has_errors(table)
    require_errors(table, noisy)
    before: Fit | None = fit
    # What a handful of rows says of covariates' units, or of true values, should not be kept.
    again = fit.recent and not fit.recent.before and (table.covariates or noisy)
    if fit.recent and (table.n_rows < _RECENT_ROWS or again):
        before, held = fit.recent
        table = renumbered(held, table.groups, fit.prior.classes).followed_by(table.gathered())

    prior = (before or fit).prior
    prior = replace(
        prior, groups=table.groups, missing=prior.missing or table.has_gaps, errors=noisy
    )
    require_room(fit.n_components, table, prior)
    if before:
        prior, past = _carried_over(before, table, prior)
    else:
        prior, past = prior.changed(dict.fromkeys(fit.estimated - {"components"})), None
        table = gather_unknown_covariates(replace(table, covariates={}))
        prior = prior.changed(table.covariates)
    prior, searching = prior.changed(dict.fromkeys(fit.learned)), "components" in fit.estimated
    size = None if searching else fit.n_components
    n_rows = table.n_rows + (before.n_rows if before else 0)
    settings = Settings(size, tol=fit.tol or None, dtype=fit.dtype, past=past)
    if before is not fit and prior.covariates == fit.prior.covariates:
        # While rows are held they can still be split, so unpromising moves wait for them to double.
        quick = table.n_rows < _RECENT_ROWS and n_rows.bit_length() == fit.n_rows.bit_length()
        settings = replace(settings, warm_start=_among(fit, table.groups), quick=quick)

    result = _solved(gather_in_order(table), prior, settings)
    if not result.converged:
        message = f"the update did not converge in {result.n_iter} iterations"
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    return replace(
        result,
        n_rows=n_rows,
        columns=fit.columns,
        estimated=fit.estimated,
        recent=Recent.of(before, table) if table.n_rows < _RECENT_ROWS else None,
    )


def _solved(table: Table, prior: Prior, settings: Settings) -> Fit:
    """A gate's expansion holds only for its own K. So a search goes without it, more roughly."""
    if settings.size:
        return solve(table, prior, settings).fit
    if not (past := settings.past) or not past.summary.expansion:
        return solve(table, prior.unsized(), settings).fit
    rough = replace(settings, past=past._replace(in_place=False))
    found, size = solve(table, prior.unsized(), rough).fit, len(past.summary.count)
    if found.n_components != size:
        return found
    return solve(table, prior.unsized(), replace(settings, size=size, warm_start=None)).fit


def _with_levels(fit: Fit, levels: Levels) -> Fit:
    """The same fit, with room for any levels that are new."""
    if levels == fit.prior.levels:
        return fit
    prior, arrays = fit.prior.with_levels(levels), flattened(fit.summary, "")
    for name in [name for name in arrays if name.endswith(".counts")]:
        counts, arrays[name] = arrays[name], np.zeros((fit.n_components, len(levels)))
        arrays[name][:, fit.prior.levels.places_among(levels)] = counts
    summary, recent = restored(fit.summary, arrays, ""), fit.recent
    if recent:
        recent = Recent(
            recent.before and _with_levels(recent.before, levels), with_codes(recent.rows, levels)
        )
    return replace(
        fit, prior=prior, summary=summary, posterior=compose(prior).updated(summary), recent=recent
    )


def _numbered(fit: Fit, table: Table) -> Table:
    """With its labels numbered as the fit's, and its groups among the fit's and its own."""
    groups = fit.groups
    if fit.groups and table.groups:
        named = Categories(table.groups, table.group)
        named.among(fit.groups, "groups", strict=False)  # Refuses "1" for 1.
        groups = in_order(list({*fit.groups, *table.groups}))
    return numbered_as(table, groups, fit.prior.classes, needs_labels=False)


def _among(fit: Fit, groups: Names) -> Summary:
    places = places_among(fit.groups, groups)
    return fit.summary.among_groups(places, len(groups)) if groups else fit.summary


def _carried_over(fit: Fit, table: Table, prior: Prior) -> tuple[Prior, Past]:
    """What was estimated, in the light of the new rows, and the old rows in their terms."""
    missed = np.zeros((fit.n_components, max(len(prior.groups), 1), table.n_columns))
    places = places_among(fit.groups, prior.groups) if fit.groups else np.zeros(1, int)
    missed[:, places] = 0 if fit.missed is None else fit.missed
    effect = _design_effect(fit, table)
    prior, table = replace(prior, design_effect=effect), table.discounted(effect)
    worth = fit.design_effect / effect
    summary, missed = _among(fit, prior.groups).repeated(worth), missed * worth
    sample = gather_sample(table, scaling.SAMPLE_ROWS, np.random.default_rng(0))
    if "resolution" in fit.estimated:
        seen = summary.count[:, None] - missed.sum(1)
        prior = replace(prior, resolution=_resolution(fit, sample))
        change = seen * (rounding_noise(prior.resolution) - rounding_noise(fit.prior.resolution))
        summary = replace(summary, statistics=summary.statistics.widened(change))

    units = kinds(prior)[1].units(prior, _with_stand_ins(summary, sample), "float64")
    scaling.require_representable(table, units, fit.dtype)
    if "mean" in fit.estimated and table.count > 2 * summary.count.sum():
        prior = replace(prior, mean=units.centre)
    start = compose(in_units(prior, units))
    offset = worth * (fit.elbo - _bound_of_summary(fit, units))
    return prior, Past(
        units,
        summary.rescaled(units.inward),
        missed,
        start,
        offset,
        bool(prior.classes or summary.expansion),
    )


def _design_effect(fit: Fit, table: Table) -> float:
    """Kish's, for the old rows and the new together."""
    if "design_effect" not in fit.estimated or table.n_rows < 2 * FEWEST_ROWS:
        return fit.design_effect
    # The fit's scale, since a batch may lack a whole column.
    spread = np.sqrt(np.median(fit.posterior.components.variances, axis=0))
    own = gather_repeats(table, Units(fit.prior.mean, spread, fit.prior.resolution)).design_effect
    earlier = fit.design_effect if fit.n_rows >= FEWEST_ROWS else own
    both = earlier + (own - earlier) * table.count / (fit.counts.sum() + table.count)
    return float(both) if both >= LEAST_EFFECT else 1.0


def _resolution(fit: Fit, sample: Table) -> np.ndarray:
    """New rows can show a finer step, or the first one of a column that had been constant."""
    old, new = fit.prior.resolution, gather_resolution(sample, scaling.rounding_steps(sample))
    rows = take(fit.summary.editable, fit.summary.active)
    means, squares = rows.mean[:, : len(old)], diagonal(rows.scatter)[:, : len(old)]
    total = squares.sum(0) + rows.count @ (means - means[0]) ** 2
    constant = total <= rounding_noise(old) * rows.count.sum() * (1 + 1e-3)
    finer = np.fmin(old, new) if sample.n_rows >= scaling.ROWS_TO_SHOW_A_STEP else old
    return np.asarray(np.where(constant & ~np.isnan(new), new, finer))


def _with_stand_ins(summary: Summary, sample: Table) -> Table:
    """Two rows, a deviation to either side of its mean, stand for each old component."""
    old = take(summary.editable, summary.active)
    if not hasattr(old.statistics, "scatter"):  # Such components are fitted in the rows' units.
        return sample
    means, squares = (a[:, : sample.n_columns] for a in (old.mean, diagonal(old.scatter)))
    widths = np.sqrt(np.abs(squares) / old.count[:, None])
    values = np.concatenate([means - widths, means + widths, sample.values])
    weights = np.concatenate([old.count / 2, old.count / 2, sample.copies])
    return replace(sample, values=values, weights=weights, group=None, label=None, extras={})


def _bound_of_summary(fit: Fit, units: Units) -> float:
    """What the summary knows of the old ELBO. The rest, for the units and the gaps, is constant."""
    summary, posterior = fit.summary.rescaled(units.inward), fit.posterior.rescaled(units.inward)
    evidence = posterior.log_joint().total(summary).trace() + summary.entropy.sum()
    return float(evidence - posterior.kl(compose(in_units(fit.prior, units))))
