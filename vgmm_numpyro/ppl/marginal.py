"""NumPyro's NUTS, and its automatic guide, on the model with the assignments summed out."""

import time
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

from vgmm_numpyro.arrays import Array
from vgmm_numpyro.data.source import Source
from vgmm_numpyro.families.covariance import COVARIANCES
from vgmm_numpyro.mixture.draws import Draws
from vgmm_numpyro.mixture.prior import Prior
from vgmm_numpyro.ppl import model, model_blocks
from vgmm_numpyro.ppl.compiling import IN_TURN, float64
from vgmm_numpyro.ppl.inputs import numbered, row_arguments
from vgmm_numpyro.values import map_arrays, take

WARMUP = 1000
AUTO_STEPS = 3000
_DENSE_MASS_UP_TO = 100


class Run(NamedTuple):
    draws: Draws
    statistics: dict[str, np.ndarray]
    compile_seconds: float
    seconds: float


def run_nuts(source: Source, prior: Prior, starts: Draws, draws: int, seed: int) -> Run:
    """One chain from each start. The draws come chain after chain.

    NumPyro's `MCMC` would do this, but cannot time its compilation apart from its run.
    """
    arguments = _arguments(source, prior)

    def chain(start: Draws, key: Array) -> tuple[Draws, dict[str, Array]]:
        point = unconstrain_fn(model.marginal_model, arguments, {}, _sites(start, prior))
        dense = sum(site.size for site in point.values()) <= _DENSE_MASS_UP_TO
        init, sample = hmc(lambda p: potential_energy(model.marginal_model, arguments, {}, p))

        def step(state: Any, _: None) -> tuple[Any, Any]:
            state = sample(state)
            sites = constrain_fn(model.marginal_model, arguments, {}, state.z)
            statistics = {
                "diverging": state.diverging,
                "energy": state.energy,
                "n_steps": state.num_steps,
            }
            return state, (_draw(sites, prior), statistics)

        state = init(point, WARMUP, dense_mass=dense, target_accept_prob=0.85, rng_key=key)
        kept = jax.lax.scan(step, state, length=WARMUP + draws)[1]
        return jax.tree.map(lambda array: array[WARMUP:], kept)

    with float64():
        keys = jax.random.split(jax.random.key(seed), len(starts.mean))
    return _timed(chain, [(take(starts, index), key) for index, key in enumerate(keys)])


def run_auto_normal(source: Source, prior: Prior, start: Draws, draws: int, seed: int) -> Run:
    """Its statistics hold each step's estimate of its bound, which is not the closed form's."""
    arguments = _arguments(source, prior)

    def fitted(start: Draws, key: Array) -> tuple[Draws, dict[str, Array]]:
        guide = AutoNormal(
            model.marginal_model, init_loc_fn=init_to_value(values=_sites(start, prior))
        )
        adam = Adam(lambda step: 0.025 * (1 + jnp.cos(jnp.pi * step / AUTO_STEPS)))
        svi, (first, second) = (
            SVI(model.marginal_model, guide, adam, Trace_ELBO()),
            jax.random.split(key),
        )
        state = svi.init(first, *arguments)
        state, losses = jax.lax.scan(
            lambda s, _: svi.stable_update(s, *arguments), state, length=AUTO_STEPS
        )
        sites = guide.sample_posterior(
            second, svi.get_params(state), *arguments, sample_shape=(draws,)
        )
        return jax.vmap(lambda one: _draw(one, prior))(sites), {"elbo": -losses}

    return _timed(fitted, [(start, jax.random.key(seed))])


def _timed(function: Any, calls: list[tuple[Draws, Array]]) -> Run:
    with float64():
        started = time.perf_counter()
        compiled = jax.jit(function, compiler_options=IN_TURN).lower(*calls[0]).compile()
        ready = time.perf_counter()
        draws, statistics = zip(*(jax.device_get(compiled(*call)) for call in calls), strict=True)
    joined = map_arrays(lambda *arrays: np.concatenate(arrays), *draws)
    stacked = {name: np.stack([each[name] for each in statistics]) for name in statistics[0]}
    return Run(joined, stacked, ready - started, time.perf_counter() - ready)


def _arguments(source: Source, prior: Prior) -> tuple[Any, ...]:
    rows = row_arguments(source)
    return rows["x"], numbered(prior), rows["sample_weight"], rows["groups"], rows["labels"]


def _sites(draw: Draws, prior: Prior) -> dict[str, Array]:
    precision = COVARIANCES[prior.covariance].free_entries(draw.precision)
    sites = {"precision": precision, "mean": draw.mean}
    if draw.group_offset is not None:
        sites["group_mean"] = draw.mean + draw.group_offset.swapaxes(0, 1)
    weights = draw.weights.T + 1e-6  # A start must be inside the simplex.
    weights /= weights.sum(-1, keepdims=True)
    if prior.has_sticks:
        return sites | {"sticks": (weights / weights[::-1].cumsum()[::-1])[:-1]}
    return sites | {"weights": weights}


def _draw(sites: dict[str, Array], prior: Prior) -> Draws:
    log_weights, parts = handlers.substitute(model_blocks.parameters, sites)(prior)
    offset = (parts.mean - sites["mean"]).swapaxes(0, 1) if "means" in prior.vary else None
    return Draws(
        jnp.exp(log_weights).T, sites["mean"], jnp.linalg.cholesky(parts.precision), offset
    )
