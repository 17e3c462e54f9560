"""The ELBO as NumPyro's own `TraceEnum_ELBO` computes it, a block of rows at a time."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import jax
import numpy as np
from numpyro import handlers
from numpyro.infer import TraceEnum_ELBO
from numpyro.infer.util import log_density

from vgmm_numpyro.arrays import Array
from vgmm_numpyro.mixture.belief import Belief
from vgmm_numpyro.mixture.prior import Prior
from vgmm_numpyro.ppl import guide_blocks, model_blocks
from vgmm_numpyro.ppl.compiling import IN_TURN, float64
from vgmm_numpyro.ppl.guide import guide
from vgmm_numpyro.ppl.inputs import numbered
from vgmm_numpyro.ppl.model import model
from vgmm_numpyro.ppl.params import to_params
from vgmm_numpyro.values import take

Sites = dict[str, Array]


def elbo_draws(
    blocks: Iterable[dict[str, Array]],
    prior: Prior,
    posterior: Belief,
    other: Belief,
    count: int,
) -> tuple[np.ndarray, np.ndarray]:
    """For `count` draws theta of the guide: NumPyro's ELBO, and ln q(theta) - ln other(theta)."""
    prior = numbered(prior)
    with float64():
        draws, log_ratios, prior_terms = jax.device_get(_draw(prior, posterior, other, count))
        params = to_params(posterior, prior)
        elbos = prior_terms.copy()
        for block in blocks:
            copies = 2 if len(block["x"]) == 1 else 1  # Enumeration fails on a plate of one row.
            rows = jax.tree.map(partial(np.repeat, repeats=copies, axis=0), block)
            for index in range(count):
                draw = {name: take(site, index) for name, site in draws.items()}
                # Each block's ELBO includes the terms of theta alone, which must count once.
                elbos[index] += (_elbo(params | draw, prior, rows) - prior_terms[index]) / copies
    return elbos, log_ratios


@jax.jit(compiler_options=IN_TURN)
def _elbo(params: Sites, prior: Prior, rows: dict[str, Array]) -> Array:
    """Sample sites that `params` names take the given values, so the key is not used."""
    elbo = TraceEnum_ELBO(max_plate_nesting=1)
    return -elbo.loss(jax.random.key(0), params, model, guide, prior=prior, **rows)


# Optimising the gamma samplers takes seconds, and they run only a few times.
@jax.jit(static_argnames="count", compiler_options=IN_TURN | {"xla_backend_optimization_level": 0})
def _draw(prior: Prior, posterior: Belief, other: Belief, count: int) -> Any:
    def one(key: Array) -> tuple[Sites, Array, Array]:
        trace = handlers.trace(handlers.seed(_guide_sites, key)).get_trace(posterior)
        draw = {name: site["value"] for name, site in trace.items() if site["type"] == "sample"}
        log_q = log_density(_guide_sites, (posterior,), {}, draw)[0]
        log_other = log_density(_guide_sites, (other,), {}, draw)[0]
        log_prior = log_density(model_blocks.parameters, (prior,), {}, draw)[0]
        return draw, log_q - log_other, log_prior - log_q

    return jax.lax.map(one, jax.random.split(jax.random.key(0), count))


def _guide_sites(posterior: Belief) -> None:
    guide_blocks.draw_weights(posterior.weights)
    guide_blocks.draw_components(posterior)
