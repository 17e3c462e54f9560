"""NumPyro's NUTS, and its automatic guide, on the model with the assignments summed out."""

import time
from functools import singledispatch
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import handlers
from numpyro.infer import SVI, Trace_ELBO, init_to_value
from numpyro.infer.autoguide import AutoNormal
from numpyro.infer.hmc import hmc
from numpyro.infer.util import constrain_fn, potential_energy, unconstrain_fn
from numpyro.optim import Adam

from vgmm_numpyro.data.table import Table
from vgmm_numpyro.parts.draws import Draws
from vgmm_numpyro.parts.prior import Prior
from vgmm_numpyro.ppl.compiling import IN_TURN
from vgmm_numpyro.ppl.inputs import inputs, traceable
from vgmm_numpyro.ppl.marginal import marginal_model
from vgmm_numpyro.ppl.model import sample_components, sample_weights
from vgmm_numpyro.support.arrays import Array
from vgmm_numpyro.support.forks import float64
from vgmm_numpyro.support.values import concatenate, take

WARMUP = 1000
AUTO_STEPS = 3000
_DENSE_MASS_UP_TO = 100


class Sampled(NamedTuple):
    draws: Draws
    statistics: dict[str, np.ndarray]
    compile_seconds: float
    seconds: float


def run_nuts(table: Table, prior: Prior, starts: Draws, draws: int, seed: int) -> Sampled:
    """One chain from each start. The draws come chain after chain.

    NumPyro's `MCMC` would do this, but cannot time its compilation apart from its run.
    """
    arguments = _arguments(table, prior)

    def chain(start: Draws, key: Array) -> tuple[Draws, dict[str, Array]]:
        point = unconstrain_fn(marginal_model, arguments, {}, sites_at(start, prior))
        dense = sum(site.size for site in point.values()) <= _DENSE_MASS_UP_TO
        init, sample = hmc(lambda p: potential_energy(marginal_model, arguments, {}, p))

        def step(state: Any, _: None) -> tuple[Any, Any]:
            state = sample(state)
            sites = constrain_fn(marginal_model, arguments, {}, state.z)
            statistics = {
                "diverging": state.diverging,
                "energy": state.energy,
                "n_steps": state.num_steps,
            }
            return state, (_draw(sites, prior), statistics)

        state = init(point, WARMUP, dense_mass=dense, target_accept_prob=0.85, rng_key=key)
        kept = jax.lax.scan(step, state, length=WARMUP + draws)[1]
        return jax.tree.map(lambda array: array[WARMUP:], kept)

    chains = range(len(starts.weights))
    return _timed(chain, [take(starts, index) for index in chains], seed)


def run_auto_normal(table: Table, prior: Prior, start: Draws, draws: int, seed: int) -> Sampled:
    """Its statistics hold each step's estimate of its bound, which is not the closed form's."""
    arguments = _arguments(table, prior)

    def fitted(start: Draws, key: Array) -> tuple[Draws, dict[str, Array]]:
        guide = AutoNormal(marginal_model, init_loc_fn=init_to_value(values=sites_at(start, prior)))
        adam = Adam(lambda step: 0.025 * (1 + jnp.cos(jnp.pi * step / AUTO_STEPS)))
        svi, (first, second) = SVI(marginal_model, guide, adam, Trace_ELBO()), jax.random.split(key)
        state = svi.init(first, *arguments)
        state, losses = jax.lax.scan(
            lambda s, _: svi.stable_update(s, *arguments), state, length=AUTO_STEPS
        )
        sites = guide.sample_posterior(
            second, svi.get_params(state), *arguments, sample_shape=(draws,)
        )
        return jax.vmap(lambda one: _draw(one, prior))(sites), {"elbo": -losses}

    return _timed(fitted, [start], seed)


def _timed(function: Any, starts: list[Draws], seed: int) -> Sampled:
    with float64():
        calls = list(zip(starts, jax.random.split(jax.random.key(seed), len(starts)), strict=True))
        started = time.perf_counter()
        compiled = jax.jit(function, compiler_options=IN_TURN).lower(*calls[0]).compile()
        ready = time.perf_counter()
        draws, statistics = zip(*(jax.device_get(compiled(*call)) for call in calls), strict=True)
    stacked = {name: np.stack([each[name] for each in statistics]) for name in statistics[0]}
    return Sampled(concatenate(draws), stacked, ready - started, time.perf_counter() - ready)


def _arguments(table: Table, prior: Prior) -> tuple[Any, ...]:
    prior, rows = traceable(table, prior)
    return rows["x"], prior, rows["sample_weight"], rows["groups"], rows["labels"]


def parameters(prior: Prior) -> tuple[Array, Any]:
    """The model's sites but the rows'."""
    p, rows = inputs(prior)
    return sample_weights(p.weights, rows), sample_components(p.components, rows)


def sites_at(draw: Draws, prior: Prior) -> dict[str, Array]:
    """The sites' values for one draw, moved just inside their supports."""
    p, weights = inputs(prior)[0], draw.weights.T + 1e-6
    weights /= weights.sum(-1, keepdims=True)
    of_weights = sites_of_weights(p.weights, weights if p.weights.by_group else weights[0])
    return of_weights | sites_of_components(p.components, draw.components)


def _draw(sites: dict[str, Array], prior: Prior) -> Draws:
    (p, _), (log_weights, drawn) = inputs(prior), handlers.substitute(parameters, sites)(prior)
    weights = p.weights.with_group_axis(jnp.exp(log_weights))
    return Draws(weights, draw_of_components(p.components, sites, drawn))


@singledispatch
def sites_of_weights(prior: Any, weights: Array) -> dict[str, Array]:
    """The values of the sites that give these weights."""
    return {"weights": weights}


@singledispatch
def sites_of_components(prior: Any, draw: Any) -> dict[str, Array]:
    """The values of the sites that give this draw."""
    raise NotImplementedError


@singledispatch
def draw_of_components(prior: Any, sites: dict[str, Array], drawn: Any) -> Any:
    """The inverse of `sites_of_components`. `drawn` is what the model made of the sites."""
    raise NotImplementedError
