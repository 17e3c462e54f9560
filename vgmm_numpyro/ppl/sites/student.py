"""The sites of Student-t components. Their parameters' sites are the Gaussian's.

A row's hidden scale is integrated out, not sampled, since sampling it would make the ELBO noisy.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpyro.distributions as dist

from vgmm_numpyro.parts.components.student import StudentComponents, StudentDensity
from vgmm_numpyro.ppl import guide, model
from vgmm_numpyro.ppl.inputs import UNCHECKED, Components, Observed
from vgmm_numpyro.ppl.normals import RowNormal, from_guide, row_normal, to_model
from vgmm_numpyro.ppl.sites import gaussian
from vgmm_numpyro.support.arrays import Array


@model.row_distribution.register
def student_rows(
    prior: StudentComponents, components: Components, rows: Observed, guided: bool
) -> Any:
    """u_n ~ Gamma(nu_z / 2, nu_z / 2) and x_n ~ Normal(mu_z, (u_n Lambda_z)^-1)."""
    normal = row_normal(components, rows, guided)
    dof, n = prior.tail_dof, jnp.arange(rows.n_rows)
    if not guided:
        return lambda z: RowStudentT(normal(z), dof, 0.0)
    rate = from_guide("scale_rate", jnp.zeros((len(n), rows.size)))
    return lambda z: RowStudentT(normal(z), dof[z], rate[n, z])


@guide.share_hidden_values.register
def scales(density: StudentDensity, rows: Observed) -> None:
    gaussian.gaps(density.squares, rows)
    to_model("scale_rate", density.scales(rows.for_densities)[1].T)


class RowStudentT(dist.Distribution):
    """Scores a row by its mean log joint over a gamma distribution of its scale, plus the entropy.

    That gamma has the guide's `rate`. A rate of 0 stands for the exact posterior's, and the
    score is then the Student-t's log density.
    """

    pytree_data_fields = ("normal", "dof", "rate")
    support = dist.constraints.real_vector

    def __init__(self, normal: RowNormal, dof: Array, rate: Array) -> None:
        self.normal, self.dof, self.rate = normal, dof, rate
        batch = jnp.broadcast_shapes(normal.batch_shape, jnp.shape(rate))
        super().__init__(batch, normal.event_shape, **UNCHECKED)

    def log_prob(self, value: Array, intermediates: Any = None) -> Array:
        squares, peak = self.normal.squares_and_peak(value)
        seen = (~jnp.isnan(value)).sum(-1)
        shape = (self.dof + seen) / 2
        rate = jnp.where(self.rate > 0, self.rate, (self.dof + squares) / 2)
        scale = dist.Gamma(shape, rate, **UNCHECKED)
        prior = dist.Gamma(self.dof / 2, self.dof / 2, **UNCHECKED)
        log_scale = jax.scipy.special.digamma(shape) - jnp.log(rate)
        return (
            peak + (seen * log_scale - scale.mean * squares) / 2 - dist.kl_divergence(scale, prior)
        )

    def sample(self, key: jax.Array | None, sample_shape: tuple[int, ...] = ()) -> Array:
        assert key is not None
        of_scale, of_normal = jax.random.split(key)
        gamma = dist.Gamma(self.dof / 2, self.dof / 2, **UNCHECKED).expand(self.batch_shape)
        offset = (
            self.normal.expand(self.batch_shape).sample(of_normal, sample_shape) - self.normal.loc
        )
        return self.normal.loc + offset / gamma.sample(of_scale, sample_shape)[..., None] ** 0.5
