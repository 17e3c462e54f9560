"""The sites of rows with known errors. Their parameters' sites are the Gaussian's.

A row's true value is integrated out, not sampled, since sampling it would make the ELBO noisy.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist

from vgmm_numpyro.data.table import ERRORS
from vgmm_numpyro.errors import InputError
from vgmm_numpyro.parts.components.deconvolution import NoisyComponents, NoisyDensity
from vgmm_numpyro.ppl import guide, model
from vgmm_numpyro.ppl.algebra import eliminated, log_det, squared_distances
from vgmm_numpyro.ppl.inputs import UNCHECKED, Components, Observed
from vgmm_numpyro.ppl.normals import chosen, guides_fill
from vgmm_numpyro.ppl.sites import gaussian
from vgmm_numpyro.support.arrays import Array
from vgmm_numpyro.support.diagonal import dense


@model.row_distribution.register
def noisy_rows(prior: NoisyComponents, components: Components, rows: Observed, guided: bool) -> Any:
    """t_n ~ Normal(mu_z, Lambda_z^-1) and x_n ~ Normal(t_n, S_n)."""
    components = Components(components.mean, dense(components.precision))
    errors, fill = _matrices(rows), guides_fill(components) if guided else None

    def normal(z: Array) -> NoisyNormal:
        own = errors[:, None] if z is None else errors
        return NoisyNormal(chosen(components, z), own, rows.noise, fill and chosen(fill, z))

    return normal


@guide.share_hidden_values.register
def true_values(density: NoisyDensity, rows: Observed) -> None:
    _matrices(rows)
    gaussian.share_fill(density, rows)


def _matrices(rows: Observed) -> Array:
    if (errors := rows.extras.get(ERRORS)) is None:
        raise InputError("the prior is of a fit with errors, so pass each row's as errors=")
    return jax.vmap(jnp.diag)(errors.T) if errors.ndim == 2 else jnp.moveaxis(errors, -1, 0)


class NoisyNormal(dist.Distribution):
    """Scores a row by its mean log joint over a Gaussian of its true value, plus the entropy.

    That Gaussian is the true value's posterior, had it come from `fill`. Without a fill it is the
    exact posterior, and the score is the log density of the cells that are there.
    """

    pytree_data_fields = ("true", "errors", "rounding", "fill")
    support = dist.constraints.real_vector

    def __init__(
        self, true: Components, errors: Array, rounding: Array, fill: Components | None
    ) -> None:
        self.true, self.errors, self.rounding, self.fill = true, errors, rounding, fill
        shapes = true.mean.shape[:-1], true.precision.shape[:-2], errors.shape[:-2]
        super().__init__(jnp.broadcast_shapes(*shapes), errors.shape[-1:], **UNCHECKED)

    def log_prob(self, value: Array, intermediates: Any = None) -> Array:
        (mean, precision), seen = self.fill or self.true, ~jnp.isnan(value)
        covariance, both = eliminated(precision)[0], seen[..., :, None] & seen[..., None, :]
        total = jnp.where(both, covariance + self.errors, jnp.eye(value.shape[-1]))
        inverse, of_total = eliminated(total)
        inverse, offset = inverse * both, jnp.nan_to_num(value) - mean
        pull = (inverse * offset[..., None, :]).sum(-1)
        squares = (pull * offset + inverse.diagonal(0, -2, -1) * self.rounding).sum(-1)
        under_fill = -(squares + of_total + seen.sum(-1) * math.log(2 * math.pi)) / 2
        if self.fill is None:
            return under_fill
        # The errors' own density is the same under both Gaussians, so it may be singular.
        true = mean + (covariance @ pull[..., None])[..., 0]
        doubt = covariance - covariance @ (inverse - inverse * self.rounding @ inverse) @ covariance

        def expected(mean: Array, precision: Array) -> Array:
            squares = squared_distances(true, mean, precision) + (precision * doubt).sum((-2, -1))
            return (log_det(precision) - squares) / 2

        return under_fill + expected(*self.true) - expected(*self.fill)

    def sample(self, key: jax.Array | None, sample_shape: tuple[int, ...] = ()) -> Array:
        covariance = eliminated(self.true.precision)[0] + self.errors
        normal = dist.MultivariateNormal(self.true.mean, covariance, **UNCHECKED)
        return normal.expand(self.batch_shape).sample(key, sample_shape)
