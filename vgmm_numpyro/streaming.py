"""`fit.update`: the same problem, with the rows that were seen replaced by their summary."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from vgmm_numpyro.data.annotations import AnnotatedRows
from vgmm_numpyro.data.arguments import require_room
from vgmm_numpyro.data.categories import in_order, places_among
from vgmm_numpyro.data.source import Source
from vgmm_numpyro.data.table import Table
from vgmm_numpyro.data.units import Units
from vgmm_numpyro.families.linalg import diagonal
from vgmm_numpyro.fitted import Fitted
from vgmm_numpyro.inference.ascent import (
    DEFAULT_MAX_ITER,
    DEFAULT_TOL,
    ascend,
    ascend_to_full_slots,
)
from vgmm_numpyro.inference.backend import hold_rows
from vgmm_numpyro.inference.default_prior import completed, left_to_learn
from vgmm_numpyro.inference.past import RowsWithPast
from vgmm_numpyro.inference.problem import Problem
from vgmm_numpyro.inference.progress import silent
from vgmm_numpyro.inference.search import Start, charged_for_repeats, search_onward
from vgmm_numpyro.mixture.prior import Prior
from vgmm_numpyro.mixture.summary import active
from vgmm_numpyro.solver import as_fitted, regular
from vgmm_numpyro.values import take


def updated(fit: Fitted, x: Any, sample_weight: Any, groups: Any, labels: Any) -> Fitted:
    rows = AnnotatedRows.of(fit.matching_table(x), sample_weight, groups, labels)
    prior = replace(fit.prior, missing=fit.prior.missing or rows.table.has_gaps)
    if fit.groups and rows.groups:
        prior = replace(prior, groups=in_order(list({*fit.groups, *rows.groups.names})))
        rows.groups.among(fit.groups, "groups", strict=False)  # Refuses "1" for 1.
    table = rows.under(prior if rows.labels else replace(prior, classes=()))
    require_room(fit.n_components, table.n_rows, fit.means.shape[1], table.n_groups)
    with regular():
        return _updated(fit, table, prior)


def _updated(fit: Fitted, table: Table, prior: Prior) -> Fitted:
    units, prior = _units_and_prior(fit, table, prior)
    scaled, past = units.checked_inward(prior), units.inward_summary(fit.summary)
    offset = fit.elbo - _bound_of_summary(fit, units)
    if not fit.prior.missing:  # Otherwise it is not known how many values were blurred.
        past = past.blurred(scaled.blur - fit.prior.blur / units.spread**2)
    missed = np.zeros((fit.n_components, max(len(prior.groups), 1), len(units.spread)))
    places = places_among(fit.groups, prior.groups) if fit.groups else np.zeros(1, int)
    missed[:, places] = 0 if fit.missed is None else fit.missed
    past = past.among_groups(places, len(prior.groups)) if fit.groups else past

    searching, start = "components" in fit.estimated, scaled.belief()
    given = prior.changed(dict.fromkeys(fit.learned))
    given = given.unsized() if searching else given
    learning = left_to_learn(given, table.count + past.count.sum(), len(units.spread))
    prior, labelled = completed(given, units), bool(prior.classes)
    with hold_rows(Source.under(scaled, table, units), fit.n_components, fit.dtype) as new:
        kept = slice(None) if labelled else active(past.count)
        rows = RowsWithPast(new, take(past, kept), missed[kept], labelled)
        problem = Problem(rows, units.checked_inward(prior), learning, not labelled, silent)
        problem = charged_for_repeats(problem) if searching else problem
        found = Start(start, past, {})
        if not labelled:
            found = search_onward(problem, None if searching else fit.n_components, start, past)
        ascent = (ascend_to_full_slots if searching else ascend)(
            problem, found.prior, found.summary, fit.tol or DEFAULT_TOL, DEFAULT_MAX_ITER
        )
        result = as_fitted(problem, prior, ascent, found.scores, offset)
    return replace(
        result,
        n_rows=fit.n_rows + table.n_rows,
        columns=fit.columns,
        estimated=fit.estimated,
        tol=fit.tol,
        dtype=fit.dtype,
    )


def _units_and_prior(fit: Fitted, table: Table, prior: Prior) -> tuple[Units, Prior]:
    """The fit's own, unless the new rows outnumber the old, and so say more about the columns."""
    common, summary = fit.posterior.components.structure.across_columns, fit.summary
    if table.count > summary.count.sum() and not table.has_gaps:
        units = Units.of(table, fit.dtype, common=common)
        fresh = {"mean": units.centre, "resolution": units.step}
        return units, prior.changed({n: a for n, a in fresh.items() if n in fit.estimated})
    alive = take(summary, active(summary.count))
    widths = np.sqrt(diagonal(alive.scatter) / alive.count[:, None])
    ends = np.concatenate([alive.mean - widths, alive.mean + widths])
    units = Units.of(Table(ends, table.names, np.tile(alive.count, 2)), common=common)
    units.require_representable(table, fit.dtype)
    return units, prior


def _bound_of_summary(fit: Fitted, units: Units) -> float:
    """What the summary knows of the old ELBO. The rest, for the units and the gaps, is constant."""
    summary = units.inward_summary(fit.summary)
    posterior = units.inward_belief(fit.posterior)
    evidence = summary.agreement(posterior.log_rho()).trace() + summary.entropy.sum()
    return float(evidence - posterior.kl(units.checked_inward(fit.prior).belief()))
