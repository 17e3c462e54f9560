"""A fit and its rows, back in the scaled float64 units that every diagnostic works in."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from vgmm_numpyro.data.annotations import AnnotatedRows
from vgmm_numpyro.data.source import Source
from vgmm_numpyro.data.units import Units
from vgmm_numpyro.errors import InputError, InputTypeError
from vgmm_numpyro.families.expansion import ACCURACY
from vgmm_numpyro.inference.backend import hold_rows
from vgmm_numpyro.inference.problem import bound
from vgmm_numpyro.mixture.belief import Belief
from vgmm_numpyro.mixture.prior import Prior
from vgmm_numpyro.mixture.summary import Summary
from vgmm_numpyro.result import Fit


@dataclass(frozen=True)
class ScaledFit:
    source: Source
    prior: Prior
    posterior: Belief
    summary: Summary
    """The rows as `posterior` assigns them."""
    elbo: float
    """Recomputed, in the user's units."""
    same_rows: bool
    """Whether the rows' total weight is the fit's."""


def scaled_fit(fit: Fit, x: Any, sample_weight: Any, groups: Any, labels: Any) -> ScaledFit:
    if not isinstance(fit, Fit):
        raise InputTypeError(f"the first argument must be a Fit, not {type(fit).__name__}")
    table = AnnotatedRows.of(fit.matching_table(x), sample_weight, groups, labels).under(fit.prior)
    units = Units.of(table, common=fit.posterior.components.structure.across_columns)
    prior = replace(units.checked_inward(fit.prior), missing=table.has_gaps)
    source = Source.under(prior, table, units)
    posterior = units.inward_belief(fit.posterior)
    with hold_rows(source, fit.n_components, "float64") as rows:
        summary, elbo = bound(rows, prior.belief(), posterior)
    same_rows = abs(table.count - fit.counts.sum()) <= 1e-4 * table.count
    elbo = float(elbo) + source.log_jacobian
    return ScaledFit(source, prior, posterior, summary, elbo, same_rows)


def scaled_fit_of_own_rows(
    fit: Fit, x: Any, sample_weight: Any, groups: Any, labels: Any
) -> ScaledFit:
    scaled = scaled_fit(fit, x, sample_weight, groups, labels)
    if not scaled.same_rows:
        raise InputError(
            f"x and sample_weight count {scaled.source.table.count:,.6g} rows, but the fit saw "
            f"{fit.counts.sum():,.6g}; pass the rows and weights that it was fitted to"
        )
    if abs(scaled.elbo - fit.elbo) > 1 + ACCURACY[fit.dtype] * scaled.source.table.count:
        raise InputError(
            f"x is not what was fitted: its ELBO is {scaled.elbo:.1f}, and the fit's {fit.elbo:.1f}"
        )
    return scaled
