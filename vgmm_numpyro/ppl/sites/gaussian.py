"""What Gaussians add to the textbook's sites: other covariances, groups' means and gaps."""

from typing import Any

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

from vgmm_numpyro.distributions.covariance import Form, Tied, Uncorrelated
from vgmm_numpyro.distributions.moments import Moments
from vgmm_numpyro.parts.components.gaussian.components import GaussianComponents
from vgmm_numpyro.parts.components.gaussian.density import GaussianDensity
from vgmm_numpyro.parts.components.gaussian.draws import GaussianDraws
from vgmm_numpyro.parts.components.gaussian.group_means import GroupMeans
from vgmm_numpyro.ppl import guide, model, params, values
from vgmm_numpyro.ppl.inputs import UNCHECKED, Observed
from vgmm_numpyro.ppl.normals import normal, stored, to_model
from vgmm_numpyro.ppl.pathwise import pathwise
from vgmm_numpyro.support.arrays import Array


@model.sample_precision.register(Tied | Uncorrelated)
def free_precisions(form: Form, prior: GaussianComponents, size: int) -> Array:
    """The site holds only the free entries. This returns what acts as (K, D, D) matrices."""
    each = _wisharts(prior)
    each = each.expand([1 if form.tied else size, *each.batch_shape[1:]])
    free = numpyro.sample("precision", each.to_event())
    in_plates = free.shape[: free.ndim - len(each.shape())]
    return form.matrices(free, (*in_plates, size, prior.columns))


@guide.sample_precision.register(Tied | Uncorrelated)
def guide_free_precisions(form: Form, q: GaussianComponents) -> Array:
    return form.matrices(numpyro.sample("precision", pathwise(_wisharts, q)), q.mean.shape)


def _wisharts(part: GaussianComponents) -> dist.Distribution:
    """The distinct ones. A Wishart of size 1 is a gamma distribution."""
    scale = part.form.free_entries(part.scale)
    if part.form.correlated:
        return dist.Wishart(part.dof[: len(scale)], scale, **UNCHECKED)
    return dist.Gamma(part.dof[: len(scale), None] / 2, 1 / (2 * scale), **UNCHECKED)


@model.sample_group_means.register
def group_means(prior: GroupMeans, mean: Array, precision: Array, rows: Observed) -> Array:
    each = normal(mean, precision, worth=prior.precision[0]).expand([rows.n_groups, rows.size])
    return rows.by_row(numpyro.sample("group_mean", each.to_event()))


@guide.sample_group_means.register
def guide_group_means(
    own: GroupMeans, q: Any, mean: Array, precision: Array, shift: Any = lambda q: 0
) -> None:
    """`shift(q)` is what any other site's draw adds to their offsets."""

    def of_groups(q: Any) -> dist.Distribution:
        centre = mean + (q.group_means.offset_given(mean - q.mean) + shift(q)).swapaxes(0, 1)
        return normal(centre, precision, worth=q.group_means.precision.T)

    numpyro.sample("group_mean", pathwise(of_groups, q))


@guide.share_hidden_values.register
def gaps(density: GaussianDensity, rows: Observed) -> None:
    if rows.has_gaps:
        share_fill(density, rows)


def share_fill(density: GaussianDensity, rows: Observed) -> None:
    """The Gaussians whose conditionals fill in what is hidden of each row."""
    by_row = jnp.moveaxis(density.centres(rows.group), -1, 0)
    to_model("gap_mean", by_row[0] if density.group_centre is None else by_row)
    to_model("gap_precision", stored(density.precision))


@params.statistics_around.register
def moments_around(
    prior: GaussianComponents, rows: Array, count: Array, by_group: Array
) -> Moments:
    mean = jnp.where(jnp.isnan(rows), prior.mean, rows)
    scatter = count[:, None, None] * prior.covariance
    return Moments(count, mean, scatter, by_group, mean[:, None].repeat(by_group.shape[1], 1))


@values.sites_of_components.register
def sites_of(prior: GaussianComponents, draw: GaussianDraws) -> dict[str, Array]:
    sites = {"precision": prior.form.free_entries(draw.root @ draw.root.mT), "mean": draw.mean}
    if draw.group_offset is not None:
        sites["group_mean"] = draw.mean + draw.group_offset.swapaxes(0, 1)
    return sites
