"""NumPyro's SVI on the hand-written guide."""

from typing import Any

import jax
from numpyro.infer import SVI, TraceEnum_ELBO
from numpyro.optim import Adam

from vgmm_numpyro.data.table import Table
from vgmm_numpyro.inference.optimise.stochastic import Optimiser
from vgmm_numpyro.parts.compose import compose
from vgmm_numpyro.parts.model import Model
from vgmm_numpyro.parts.prior import Prior
from vgmm_numpyro.ppl.compiling import QUICKLY
from vgmm_numpyro.ppl.guide import guide
from vgmm_numpyro.ppl.inputs import traceable
from vgmm_numpyro.ppl.model import model
from vgmm_numpyro.ppl.params import guide_posterior, to_params
from vgmm_numpyro.support.arrays import Array
from vgmm_numpyro.support.forks import float64

LEARNING_RATE = 0.05


def svi_optimiser(
    table: Table, prior: Prior, start: Model, batch_size: int | None, seed: int
) -> Optimiser:
    """Adam on `TraceEnum_ELBO`, in scaled float64. A second fit of one shape compiles nothing."""
    prior, rows = traceable(table, prior)
    if batch_size:
        rows["sample_weight"] = table.copies
    with float64():
        data, params = jax.device_put((rows, prior)), to_params(start, compose(prior))
        state = _init(jax.random.PRNGKey(seed), params, _picked(rows, slice(2)), prior)
    leaves, structure = jax.tree.flatten(state)

    def advance(carried: dict[int, Array], steps: range, rate: float) -> tuple[Any, Model]:
        with float64():
            state = jax.tree.unflatten(structure, carried.values())
            state, params = _run(
                state, len(steps), rate * LEARNING_RATE, *data, batch_size=batch_size
            )
            return dict(enumerate(jax.tree.leaves(state))), guide_posterior(params, prior)

    return Optimiser(dict(enumerate(leaves)), advance)


def _svi(learning_rate: Array) -> SVI:
    # Gradients shrink a thousandfold near the optimum, and Adam's usual memory would stall there.
    adam = Adam(lambda _: learning_rate, b2=0.99)
    return SVI(model, guide, adam, TraceEnum_ELBO(max_plate_nesting=1))


@jax.jit(compiler_options=QUICKLY)
def _init(key: Array, params: dict[str, Array], rows: dict[str, Array], prior: Prior) -> Any:
    return _svi(0.0).init(key, prior=prior, init_params=params, **rows)


@jax.jit(static_argnames="batch_size")
def _run(
    state: Any,
    steps: int,
    rate: float,
    rows: dict[str, Array],
    prior: Prior,
    batch_size: int | None,
) -> tuple[Any, dict[str, Array]]:
    svi, n_rows = _svi(rate), len(rows["x"])
    svi.init(state.rng_key, prior=prior, **_picked(rows, slice(2)))  # To learn the constraints.

    def step(_: Array, state: Any) -> Any:
        batch = rows
        if batch_size:
            key = jax.random.fold_in(state.rng_key, 2)
            batch = _picked(rows, jax.random.randint(key, (batch_size,), 0, n_rows))
            batch["sample_weight"] *= n_rows / batch_size
        return svi.stable_update(state, prior=prior, **batch)[0]

    state = jax.lax.fori_loop(0, steps, step, state)
    return state, svi.get_params(state)


def _picked(rows: dict[str, Array], index: Array) -> dict[str, Array]:
    return jax.tree.map(lambda array: array[index], rows)
