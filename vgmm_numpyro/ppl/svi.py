"""NumPyro's SVI on the hand-written guide."""

from functools import partial
from typing import Any

import jax
from numpyro.infer import SVI, TraceEnum_ELBO
from numpyro.optim import Adam

from vgmm_numpyro.arrays import Array
from vgmm_numpyro.data.source import Source
from vgmm_numpyro.inference.stochastic import Advance
from vgmm_numpyro.mixture.belief import Belief
from vgmm_numpyro.mixture.prior import Prior
from vgmm_numpyro.ppl.guide import guide
from vgmm_numpyro.ppl.model import model
from vgmm_numpyro.ppl.params import guide_posterior, to_params

LEARNING_RATE = 0.05


def svi_steps(
    source: Source, prior: Prior, start: Belief, batch_size: int | None, seed: int
) -> Advance:
    """Adam on `TraceEnum_ELBO`, in scaled float64. A second fit of one shape compiles nothing."""
    z, weights = source.part(slice(None))
    plain = source.table.weights is None and batch_size is None
    with jax.enable_x64(True):
        data = jax.device_put((z.T, prior, None if plain else weights))
        state = _init(jax.random.key(seed), to_params(start, prior.belief()), z.T[:2], prior)

    def advance(steps: int, rate: float) -> Belief:
        nonlocal state
        with jax.enable_x64(True):
            state, params = _run(state, steps, rate * LEARNING_RATE, *data, batch_size=batch_size)
            return guide_posterior(params, prior)

    return advance


def _svi(learning_rate: Array) -> SVI:
    # Gradients shrink a thousandfold near the optimum, and Adam's usual memory would stall there.
    adam = Adam(lambda _: learning_rate, b2=0.99)
    return SVI(model, guide, adam, TraceEnum_ELBO(max_plate_nesting=1))


@jax.jit
def _init(key: Array, params: dict[str, Array], x: Array, prior: Prior) -> Any:
    return _svi(0.0).init(key, x, prior, init_params=params)


@partial(jax.jit, static_argnames="batch_size")
def _run(
    state: Any,
    steps: int,
    rate: float,
    x: Array,
    prior: Prior,
    weights: Array,
    batch_size: int | None,
) -> tuple[Any, dict[str, Array]]:
    svi = _svi(rate)
    svi.init(state.rng_key, x[:2], prior)  # Only to teach it the parameters' constraints.

    def step(_: Array, state: Any) -> Any:
        if batch_size is None:
            return svi.stable_update(state, x, prior, weights)[0]
        batch = jax.random.randint(jax.random.fold_in(state.rng_key, 2), (batch_size,), 0, len(x))
        return svi.stable_update(state, x[batch], prior, weights[batch] * (len(x) / batch_size))[0]

    state = jax.lax.fori_loop(0, steps, step, state)
    return state, svi.get_params(state)
