"""Gaussian densities for rows whose values are rounded or missing."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist

from vgmm_numpyro.arrays import Array
from vgmm_numpyro.families.linalg import inverse_and_log_det

# NumPyro's test for positive definiteness rejects sound matrices whose columns differ in unit.
UNCHECKED: dict[str, Any] = {"validate_args": False}


def normal(mean: Array, precision: Array, blur: Array = None) -> dist.Distribution:
    """A Gaussian. `blur` is the variance of each value within its rounding step."""
    if blur is None or (not isinstance(blur, jax.core.Tracer) and not np.any(blur)):
        return dist.MultivariateNormal(mean, precision_matrix=precision, **UNCHECKED)
    return RoundedNormal(mean, precision, blur)


class RoundedNormal(dist.MultivariateNormal):
    """Scores a value by the mean log density over its rounding step."""

    pytree_data_fields = ("penalty",)

    def __init__(self, mean: Array, precision: Array, blur: Array) -> None:
        self.penalty = jnp.diagonal(precision, 0, -2, -1) @ blur / 2
        super().__init__(mean, precision_matrix=precision, **UNCHECKED)

    def log_prob(self, value: Array) -> Array:
        return super().log_prob(value) - self.penalty


class GappyNormal(dist.MultivariateNormal):
    """Scores a row by its mean log density over the gaps, plus their entropy.

    The gaps follow the fill's Gaussian, given the rest of the row. If that is this Gaussian, the
    score is the marginal density of the cells that are there.
    """

    pytree_data_fields = ("precision", "blur", "fill_mean", "fill_precision")

    def __init__(
        self, mean: Array, precision: Array, blur: Array, fill_mean: Array, fill_precision: Array
    ) -> None:
        self.precision, self.blur = precision, blur
        self.fill_mean, self.fill_precision = fill_mean, fill_precision
        super().__init__(mean, precision_matrix=precision, **UNCHECKED)

    def log_prob(self, value: Array) -> Array:
        gap, known, identity = jnp.isnan(value), jnp.nan_to_num(value), jnp.eye(value.shape[-1])
        both = gap[..., :, None] & gap[..., None, :]
        block = jnp.where(both, self.fill_precision, identity)
        inverse, log_det = inverse_and_log_det(block)
        covariance = inverse * both
        pull = self.fill_precision @ jnp.where(gap, 0, known - self.fill_mean)[..., None]
        filled = jnp.where(gap, self.fill_mean - (covariance @ pull)[..., 0], known)
        entropy = gap.sum(-1) * math.log(2 * math.pi * math.e) - log_det
        noise = covariance + identity * (self.blur * ~gap)[..., None]
        return super().log_prob(filled) + (entropy - (self.precision * noise).sum((-2, -1))) / 2
