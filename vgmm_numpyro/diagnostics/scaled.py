"""A fit and its rows, back in the scaled float64 units that every diagnostic works in."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vgmm_numpyro.api.fit import Fit
from vgmm_numpyro.data.annotations import annotated, numbered_as
from vgmm_numpyro.data.extras import require_errors
from vgmm_numpyro.data.levels import CODES, UNSEEN
from vgmm_numpyro.data.table import Table
from vgmm_numpyro.diagnostics.dimensions import Dimensions
from vgmm_numpyro.errors import InputError, InputTypeError
from vgmm_numpyro.inference.estep.backend import e_step_for
from vgmm_numpyro.parts.components.gaussian.expansion import ACCURACY
from vgmm_numpyro.parts.compose import compose, in_units, kinds
from vgmm_numpyro.parts.model import Model
from vgmm_numpyro.parts.prior import Prior
from vgmm_numpyro.parts.summary import Summary

MOST_GROUP_CELLS = 2**27  # draws * G * K * (D + 1)


@dataclass(frozen=True)
class ScaledFit:
    table: Table
    """With its weights discounted already."""
    prior: Prior
    model: Model
    """The prior's."""
    posterior: Model
    summary: Summary
    """The rows as `posterior` assigns them."""
    elbo: float
    """Recomputed, in the user's units."""
    same_rows: bool
    """Whether the rows' total weight is the fit's."""

    @property
    def dimensions(self) -> Dimensions:
        return Dimensions(self.prior, self.table.names, len(self.summary.count))

    def require_room(self, draws: int) -> None:
        each = np.size(getattr(self.summary.statistics, "cross", ()))
        if draws * each > 2 * MOST_GROUP_CELLS:
            most = 2 * MOST_GROUP_CELLS // each
            raise InputError(
                f"draws of so many loadings would pass 2 GiB; ask for at most {most:,} in all"
            )
        each = len(self.prior.groups) * len(self.summary.count) * (self.table.n_columns + 1)
        if draws * each > MOST_GROUP_CELLS:
            most = MOST_GROUP_CELLS // each
            raise InputError(
                f"draws of so many groups would pass 1 GiB; ask for at most {most:,} in all"
            )


def scaled_fit(
    fit: Fit, x: Any, sample_weight: Any, groups: Any, labels: Any, **extras: Any
) -> ScaledFit:
    if not isinstance(fit, Fit):
        raise InputTypeError(f"the first argument must be a Fit, not {type(fit).__name__}")
    table, _ = annotated(fit.matching_table(x, extras), sample_weight, groups, labels)
    if table.levels and (table.extras[CODES] == UNSEEN).any():
        raise InputError(
            "x has a level that the fit did not see; pass the rows that it was fitted to"
        )
    require_errors(table, fit.prior.errors)
    table = numbered_as(table, fit.groups, fit.prior.classes)
    table = table.discounted(fit.design_effect)
    units = kinds(fit.prior)[1].units(fit.prior, table, "float64")
    table = table.in_units(units, fit.prior.resolution)
    prior = replace(in_units(fit.prior, units), missing=table.has_gaps)
    model, posterior = compose(prior), fit.posterior.rescaled(units.inward)
    with e_step_for(table, model.components, fit.n_components, "float64") as e_step:
        summary, evidence = e_step(posterior.log_joint())
    elbo = float(evidence - posterior.kl(model)) + table.gather_log_jacobian()
    same_rows = abs(table.count - fit.summary.count.sum()) <= 1e-4 * table.count
    return ScaledFit(table, prior, model, posterior, summary, elbo, same_rows)


def scaled_fit_of_own_rows(
    fit: Fit, x: Any, sample_weight: Any, groups: Any, labels: Any, **extras: Any
) -> ScaledFit:
    scaled = scaled_fit(fit, x, sample_weight, groups, labels, **extras)
    if not scaled.same_rows:
        count = scaled.table.count * fit.design_effect
        raise InputError(
            f"x and sample_weight count {count:,.6g} rows, but the fit saw "
            f"{fit.counts.sum():,.6g}; pass the rows and weights that it was fitted to"
        )
    if abs(scaled.elbo - fit.elbo) > 1 + ACCURACY[fit.dtype] * scaled.table.count:
        raise InputError(
            f"x is not what was fitted: its ELBO is {scaled.elbo:.1f}, and the fit's {fit.elbo:.1f}"
        )
    return scaled
