"""The sites of a mixture of regressions: the Gaussian's, and the slopes."""

from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from vgmm_numpyro.data.extras import MEAN_COVARIATES
from vgmm_numpyro.distributions.moments import Moments
from vgmm_numpyro.parts.components.gaussian.group_means import GroupMeans
from vgmm_numpyro.parts.components.regression.components import (
    RegressionComponents,
    RegressionDraws,
)
from vgmm_numpyro.parts.components.regression.density import RegressionDensity
from vgmm_numpyro.ppl import guide, model, params, values
from vgmm_numpyro.ppl.inputs import UNCHECKED, Components, Observed
from vgmm_numpyro.ppl.normals import covariance_root, stored, to_model
from vgmm_numpyro.ppl.pathwise import pathwise
from vgmm_numpyro.ppl.sites import gaussian
from vgmm_numpyro.support.arrays import Array
from vgmm_numpyro.support.diagonal import dense


@model.sample_components.register
def lines(prior: RegressionComponents, rows: Observed) -> Components:
    """B_k ~ MatrixNormal(0, Lambda_k^-1, (tau Cov[u])^-1). A row's mean adds B_k (u - E[u])."""
    mean, precision = model.sample_mean_and_precision(prior, rows)
    across = prior.reading.root / prior.slope_precision**0.5
    normal = dist.MatrixNormal(prior.slopes.mean, covariance_root(precision), across, **UNCHECKED)
    slopes = numpyro.sample("slopes", normal.to_event(1))
    mean = model.sample_group_means(prior.group_means, mean, precision, rows)
    if MEAN_COVARIATES in rows.centred:
        mean += jnp.einsum("...kdp,np->n...kd", slopes, rows.centred[MEAN_COVARIATES])
    return Components(mean, dense(precision))


@guide.sample_components.register
def guide_lines(q: RegressionComponents) -> None:
    mean, precision = guide.sample_mean_and_precision(q)
    reading, down = q.reading, covariance_root(precision)

    def normal(q: Any) -> dist.Distribution:
        centre = reading.per_unit(q.slopes.given(mean - q.mean))
        return dist.MatrixNormal(centre, down, reading.root @ q.slopes.root, **UNCHECKED)

    whitened = numpyro.sample("slopes", pathwise(normal, q)) @ np.linalg.inv(reading.root).T

    def shift(q: Any) -> Array:
        return -q.slopes.anchor @ (whitened - q.slopes.given(mean - q.mean)).mT

    if isinstance(q.group_means, GroupMeans):
        gaussian.guide_group_means(q.group_means, q, mean, precision, shift)


@guide.share_hidden_values.register
def gaps(density: RegressionDensity, rows: Observed) -> None:
    if rows.has_gaps:
        to_model("gap_mean", jnp.moveaxis(density.means(rows.for_densities), -1, 0))
        columns = rows.x.shape[1]
        to_model("gap_precision", stored(density.joint.precision[:, :columns, :columns]))


@params.statistics_around.register
def moments_around(
    prior: RegressionComponents, rows: Array, count: Array, by_group: Array
) -> Moments:
    """With white covariates that say nothing of the rows."""
    own, more = gaussian.moments_around(prior, rows, count, by_group), (0, len(prior.reading))
    white = np.diag(np.arange(prior.columns + len(prior.reading)) >= prior.columns)
    return replace(
        own,
        mean=jnp.pad(own.mean, [(0, 0), more]),
        scatter=jnp.pad(dense(own.scatter), [(0, 0), more, more]) + count[:, None, None] * white,
        group_mean=jnp.pad(own.group_mean, [(0, 0), (0, 0), more]),
    )


@values.sites_of_components.register
def sites_of(prior: RegressionComponents, draw: RegressionDraws) -> dict[str, Array]:
    return gaussian.sites_of(prior, draw) | {"slopes": prior.reading.per_unit(draw.slopes)}
