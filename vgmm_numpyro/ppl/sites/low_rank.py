"""The sites of low-rank components: each column's noise, the means and the loadings.

A row's factors are integrated out, not sampled, since sampling them would make the ELBO noisy.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from vgmm_numpyro.distributions.cross_moments import CrossMoments
from vgmm_numpyro.parts.components.low_rank.components import LowRankComponents
from vgmm_numpyro.parts.components.low_rank.density import LowRankDensity
from vgmm_numpyro.parts.components.low_rank.draws import LowRankDraws
from vgmm_numpyro.ppl import guide, model, params, values
from vgmm_numpyro.ppl.inputs import UNCHECKED, Observed
from vgmm_numpyro.ppl.normals import from_guide, to_model
from vgmm_numpyro.ppl.pathwise import pathwise
from vgmm_numpyro.ppl.rows import FACTOR_SITES
from vgmm_numpyro.support.arrays import Array
from vgmm_numpyro.support.diagonal import Diagonal
from vgmm_numpyro.support.values import value


@value
class Analysers:
    """The factor analysers that rows are drawn from."""

    mean: Array
    """(K, D)."""
    loadings: Array
    """(K, D, R)."""
    noise_precision: Array
    """(K, D)."""


@model.sample_components.register
def analysers(prior: LowRankComponents, rows: Observed) -> Analysers:
    """tau_kd ~ Gamma, mu_kd ~ N(m_0, 1 / (beta_0 tau_kd)) and W_kdr ~ N(0, 1 / (a_kr tau_kd))."""
    gamma = _gamma(prior).expand([rows.size, prior.columns])
    width = (precision := numpyro.sample("noise_precision", gamma.to_event())) ** -0.5
    normal = dist.Normal(prior.mean, width / prior.mean_precision**0.5, **UNCHECKED)
    mean = numpyro.sample("mean", normal.to_event(2))
    normal = dist.Normal(0, width[..., None] / prior.factor_precision[:, None] ** 0.5, **UNCHECKED)
    return Analysers(mean, numpyro.sample("loadings", normal.to_event(3)), precision)


@guide.sample_components.register
def guide_analysers(q: LowRankComponents) -> None:
    width = numpyro.sample("noise_precision", pathwise(_gamma, q)) ** -0.5

    def of_means(q: Any) -> dist.Distribution:
        return dist.Normal(q.mean, width / q.mean_precision[:, None] ** 0.5, **UNCHECKED)

    mean = numpyro.sample("mean", pathwise(of_means, q))

    def of_loadings(q: Any) -> dist.Distribution:
        root = width[..., None, None] * q.slopes.root[:, None]
        return dist.MultivariateNormal(q.slopes.given(mean - q.mean), scale_tril=root, **UNCHECKED)

    numpyro.sample("loadings", pathwise(of_loadings, q))


def _gamma(part: LowRankComponents) -> dist.Distribution:
    rate = 1 / (2 * part.form.free_entries(part.scale))
    return dist.Gamma(part.dof[:, None] / 2, rate, **UNCHECKED)


@guide.share_hidden_values.register
def factors(density: LowRankDensity, rows: Observed) -> None:
    own = density.centre, density.loadings, density.precision, density.penalty
    for name, array in zip(FACTOR_SITES, own, strict=True):
        to_model(name, array)


class _Fill(NamedTuple):
    """What the distribution of a row's factors and gaps is taken from. See `FactorNormal`."""

    analysers: Analysers
    penalty: Array


@model.row_distribution.register
def factor_rows(prior: LowRankComponents, true: Analysers, rows: Observed, guided: bool) -> Any:
    """f_n ~ Normal(0, I) and x_n ~ Normal(mu_z + W_z f_n, 1 / tau_z)."""
    standard = jnp.diag(jnp.arange(prior.max_rank + 1) > 0) * jnp.ones((rows.size, 1, 1))
    fill = _Fill(true, standard)
    if guided:
        defaults = true.mean, true.loadings, true.noise_precision, standard
        *own, penalty = map(from_guide, FACTOR_SITES, defaults, strict=True)
        fill = _Fill(Analysers(*own), penalty)
    return lambda z: RowFactorNormal(true, fill, rows.noise, z, rows.has_gaps)


class RowFactorNormal(dist.Distribution):
    """Scores a row by its mean log joint over a Gaussian of its factors and gaps, plus the entropy.

    That Gaussian is their posterior under `fill`. If that is the truth, the score is the log
    density of the cells that are there. A `z` of None stands for every component.
    """

    pytree_data_fields = ("true", "fill", "rounding", "z")
    pytree_aux_fields = ("has_gaps",)
    support = dist.constraints.real_vector

    def __init__(
        self, true: Analysers, fill: _Fill, rounding: Array, z: Array, has_gaps: bool
    ) -> None:
        self.true, self.fill, self.rounding, self.z, self.has_gaps = (
            true,
            fill,
            rounding,
            z,
            has_gaps,
        )
        batch = true.mean.shape[-2:-1] if z is None else jnp.shape(z)
        super().__init__(batch, true.mean.shape[-1:], **UNCHECKED)

    def log_prob(self, value: Array, intermediates: Any = None) -> Array:
        rows = value.reshape(-1, value.shape[-1])
        scores = jax.vmap(self._scores, (None, 0, 0), 1)(rows, self.true, self.fill)
        if self.z is None:
            return scores.reshape(*value.shape[:-2], -1)
        return scores[np.arange(len(rows)).reshape(value.shape[:-1]), self.z]

    def _scores(self, x: Array, true: Analysers, fill: _Fill) -> Array:
        """Of (N, D) rows in one component."""
        (q, penalty), tau, rank = fill, true.noise_precision, true.loadings.shape[-1]
        seen = 1.0 * ~jnp.isnan(x) if self.has_gaps else jnp.ones((1, len(tau)))

        def gram(loadings: Array, weights: Array) -> Array:
            return jnp.einsum("nd,dab->nab", weights, loadings[..., None] * loadings[:, None])

        x, weights = jnp.nan_to_num(x), seen * q.noise_precision
        precision = penalty[1:, 1:] + gram(q.loadings, weights)
        covariance = jnp.linalg.inv(precision)
        pull = (weights * (x - q.mean)) @ q.loadings - penalty[0, 1:]
        f = (covariance @ pull[..., None])[..., 0]

        filled = seen * x + (1 - seen) * (q.mean + f @ q.loadings.T)
        squares = (filled - true.mean - f @ true.loadings.T) ** 2
        squares += seen * self.rounding + (1 - seen) / q.noise_precision
        doubt = jnp.eye(rank) + gram(true.loadings, seen * tau)
        if self.has_gaps:
            doubt += gram(true.loadings - q.loadings, (1 - seen) * tau)
        joint = jnp.log(tau / (2 * math.pi)).sum() - squares @ tau - (f * f).sum(-1)
        joint -= (doubt * covariance).sum((-2, -1))
        entropy = rank - jnp.linalg.slogdet(precision)[1]
        entropy += (1 - seen) @ jnp.log(2 * math.pi * math.e / q.noise_precision)
        return (joint + entropy) / 2

    def sample(self, key: jax.Array | None, sample_shape: tuple[int, ...] = ()) -> Array:
        own = jax.tree.map(lambda a: a if self.z is None else jnp.asarray(a)[self.z], self.true)
        normal = dist.LowRankMultivariateNormal(
            own.mean, own.loadings, 1 / own.noise_precision, **UNCHECKED
        )
        return normal.sample(key, sample_shape)


@params.statistics_around.register
def moments_around(
    prior: LowRankComponents, rows: Array, count: Array, by_group: Array
) -> CrossMoments:
    """With white factors that lean on a column each, since loadings of 0 would stay there."""
    variances, each = 1 / prior.noise_precision, count[:, None, None]
    return CrossMoments(
        count,
        jnp.where(jnp.isnan(rows), prior.mean, rows),
        Diagonal(count[:, None] * variances),
        u_mean=jnp.zeros((len(count), prior.max_rank)),
        u_scatter=each * np.eye(prior.max_rank),
        cross=each * variances[..., None] ** 0.5 * np.eye(prior.columns, prior.max_rank) / 2,
    )


@values.sites_of_components.register
def sites_of(prior: LowRankComponents, draw: LowRankDraws) -> dict[str, Array]:
    return {name: array for name, array in draw.variables().items() if name != "variance"}
