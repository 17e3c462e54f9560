"""The mean-field guide q(Z) q(pi) prod_k q(mu_k | Lambda_k) q(Lambda_k), PRML 10.42."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from vgmm_numpyro.arrays import Array
from vgmm_numpyro.mixture.belief import Belief
from vgmm_numpyro.mixture.prior import Prior
from vgmm_numpyro.mixture.summary import Summary
from vgmm_numpyro.ppl.guide_blocks import guide_assignments, guide_components, guide_weights
from vgmm_numpyro.ppl.inputs import model_prior, row_array


def guide(
    x: Any, prior: Prior, sample_weight: Any = None, groups: Any = None, labels: Any = None
) -> None:
    """The guide for `model`. Run it with `TraceEnum_ELBO(max_plate_nesting=1)`."""
    prior = model_prior(x, prior, groups, labels)
    start = _Unfitted(prior, _at_some_rows(row_array(x), prior))
    log_weights, parts = guide_weights(start, groups), guide_components(start, groups)
    guide_assignments(x, log_weights, parts, prior, sample_weight, labels)


class _Unfitted(NamedTuple):
    prior: Prior
    posterior: Belief


def _at_some_rows(x: Array, prior: Prior) -> Belief:
    """Where the parameters start without `init_params`: each component at one of the rows."""
    components, groups = len(prior.concentration), max(len(prior.groups), 1)
    count = jnp.full(components, len(x) / components)
    mean = x[np.linspace(0, len(x) - 1, components).astype(int)]
    mean = jnp.where(jnp.isnan(mean), prior.mean, mean)
    scatter = count[:, None, None] * prior.components().covariance
    by_group = count[:, None].repeat(groups, 1) / groups, mean[:, None].repeat(groups, 1)
    summary = Summary(count, mean, scatter, 0 * count, *by_group)
    return jax.lax.stop_gradient(prior.belief().updated(summary))
