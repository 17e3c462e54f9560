"""The sites of stick-breaking weights, and of weights that vary by group."""

import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist

from vgmm_numpyro.parts.weights.by_group import GroupWeights
from vgmm_numpyro.parts.weights.dirichlet import Dirichlet
from vgmm_numpyro.parts.weights.stick_breaking import StickBreaking
from vgmm_numpyro.ppl import guide, model, values
from vgmm_numpyro.ppl.inputs import Observed
from vgmm_numpyro.ppl.pathwise import pathwise
from vgmm_numpyro.support.arrays import Array


@model.sample_weights.register
def by_group(prior: GroupWeights, rows: Observed) -> Array:
    each = dist.Dirichlet(prior.concentration).expand([rows.n_groups])
    return rows.by_row(jnp.log(numpyro.sample("weights", each.to_event())))


@model.sample_weights.register
def sticks(prior: StickBreaking, rows: Observed) -> Array:
    """Each component takes a share of what is left, and the last takes it all."""
    if rows.size == 1:  # There is no stick to break.
        return model.sample_weights(Dirichlet(prior.concentration), rows)
    shares = numpyro.sample("sticks", _betas(prior).to_event())
    # In logarithms, because a product of small remainders would underflow.
    in_plates = [(0, 0)] * (shares.ndim - 1)
    log_weights = jnp.pad(jnp.log(shares), [*in_plates, (0, 1)])
    log_weights += jnp.pad(jnp.log1p(-shares).cumsum(-1), [*in_plates, (1, 0)])
    numpyro.deterministic("weights", jnp.exp(log_weights))
    return log_weights


@guide.sample_weights.register
def guide_sticks(q: StickBreaking) -> None:
    if len(q.concentration) == 1:
        return guide.sample_weights(Dirichlet(q.concentration))
    numpyro.sample("sticks", pathwise(_betas, q))


@values.sites_of_weights.register
def sticks_of(prior: StickBreaking, weights: Array) -> dict[str, Array]:
    left = weights[::-1].cumsum()[::-1]
    return {"sticks": (weights / left)[:-1]} if len(weights) > 1 else {"weights": weights}


def _betas(weights: StickBreaking) -> dist.Distribution:
    return dist.Beta(weights.concentration[:-1], weights.remainder[:-1])
