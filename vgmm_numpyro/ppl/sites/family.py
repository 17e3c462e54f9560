"""The sites of a user's own family, from the two NumPyro distributions that it gives."""

from typing import Any

import jax.numpy as jnp
import numpyro

from vgmm_numpyro.parts.components.family import FamilyComponents, FamilyDraws, FamilySums, features
from vgmm_numpyro.ppl import guide, model, params, values
from vgmm_numpyro.ppl.inputs import Observed
from vgmm_numpyro.ppl.pathwise import pathwise
from vgmm_numpyro.support.arrays import Array


@model.sample_components.register
def parameters(prior: FamilyComponents, rows: Observed) -> Array:
    each = prior.family.prior(_of_cells(prior, prior.hyperparameters).repeat(rows.size, 0))
    return numpyro.sample(prior.family.site, each.to_event())


@model.row_distribution.register
def family_rows(prior: FamilyComponents, theta: Array, rows: Observed, guided: bool) -> Any:
    def likelihood(z: Array) -> Any:
        each = prior.family.likelihood(theta if z is None else jnp.asarray(theta)[z])
        if not prior.family.by_column:
            return each
        if rows.has_gaps:
            each = each.mask(~jnp.isnan(rows.x if z is not None else rows.x[:, None]))
        return each.to_event(1)

    return likelihood


@guide.sample_components.register
def guide_parameters(q: FamilyComponents) -> None:
    numpyro.sample(q.family.site, pathwise(q.family.prior, _of_cells(q, q.hyperparameters)))


@params.statistics_around.register
def sums_around(prior: FamilyComponents, rows: Array, count: Array, by_group: Array) -> FamilySums:
    return FamilySums(count, features(prior.family, rows.T, ~jnp.isnan(rows.T))[0], 0 * count)


@values.sites_of_components.register
def sites_of(prior: FamilyComponents, draw: FamilyDraws) -> dict[str, Array]:
    return {prior.family.site: _of_cells(prior, draw.theta)}


def _of_cells(part: FamilyComponents, array: Array) -> Array:
    """Without the axis of cells, if a whole row is one cell."""
    return array if part.family.by_column else array[:, 0]
