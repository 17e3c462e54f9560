"""What the model adds to the textbook: row weights, sticks and other covariances."""

from typing import Any

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from numpyro.primitives import Messenger

from vgmm_numpyro.arrays import Array
from vgmm_numpyro.data.arguments import checked_weights
from vgmm_numpyro.families.covariance import COVARIANCES, Covariance
from vgmm_numpyro.mixture.prior import Prior
from vgmm_numpyro.ppl.normals import UNCHECKED


class repeated(Messenger):  # Named like NumPyro's own handlers.
    """Count each row's sites as many times as its weight, by a factor for the extra copies.

    `handlers.scale` would be simpler, but with an array it makes `TraceEnum_ELBO` silently wrong.
    """

    def __init__(self, sample_weight: Any, n_rows: int, suffix: str = "_copies") -> None:
        if sample_weight is not None and not isinstance(sample_weight, jax.Array):
            sample_weight = checked_weights(sample_weight, n_rows)
        self.weight, self.suffix = sample_weight, suffix
        super().__init__()

    def postprocess_message(self, msg: dict[str, Any]) -> None:
        counted = msg["type"] == "sample" and not msg["name"].endswith(self.suffix)
        if counted and self.weight is not None:
            extra = (self.weight - 1) * msg["fn"].log_prob(msg["value"])
            numpyro.sample(
                msg["name"] + self.suffix, dist.Unit(extra, **UNCHECKED), obs=jnp.empty(0)
            )


def stick_breaking(prior: Prior) -> Array:
    """Each component takes a share of what is left, and the last takes it all."""
    sticks = numpyro.sample("sticks", dist.Beta(1.0, prior.concentration[:-1]).to_event(1))
    # In logarithms, because a product of small remainders would underflow.
    left = jnp.pad(jnp.log1p(-sticks).cumsum(), (1, 0))
    log_weights = jnp.pad(jnp.log(sticks), (0, 1)) + left
    numpyro.deterministic("weights", jnp.exp(log_weights))
    return log_weights


def constrained_precision(prior: Prior) -> Array:
    """Draw only the free entries of the precisions, and return the (K, D, D) matrices."""
    structure = COVARIANCES[prior.covariance]
    shape = (len(prior.concentration), *prior.scale.shape)
    law = precision_law(
        structure, jnp.full(shape[0], prior.dof), jnp.broadcast_to(prior.scale, shape)
    )
    return structure.matrices(numpyro.sample("precision", law.to_event()), shape)


def precision_law(structure: Covariance, dof: Array, scale: Array) -> dist.Distribution:
    """The distinct Wisharts. One of size 1 is a gamma distribution."""
    scale = structure.free_entries(scale)
    if structure.correlated:
        return dist.Wishart(dof[: len(scale)], scale, **UNCHECKED)
    return dist.Gamma(dof[: len(scale), None] / 2, 1 / (2 * scale), **UNCHECKED)
