"""NumPyro's SVI on the hand-written guide."""

from typing import Any

import jax
from numpyro.infer import SVI, TraceEnum_ELBO
from numpyro.optim import Adam

from vgmm_numpyro.arrays import Array
from vgmm_numpyro.data.source import Source
from vgmm_numpyro.inference.stochastic import Stepper
from vgmm_numpyro.mixture.belief import Belief
from vgmm_numpyro.mixture.prior import Prior
from vgmm_numpyro.ppl.compiling import IN_TURN, float64
from vgmm_numpyro.ppl.guide import guide
from vgmm_numpyro.ppl.inputs import numbered, row_arguments
from vgmm_numpyro.ppl.model import model
from vgmm_numpyro.ppl.params import guide_posterior, to_params

LEARNING_RATE = 0.05


def svi_steps(
    source: Source, prior: Prior, start: Belief, batch_size: int | None, seed: int
) -> Stepper:
    """Adam on `TraceEnum_ELBO`, in scaled float64. A second fit of one shape compiles nothing."""
    rows, prior = row_arguments(source), numbered(prior)
    if batch_size:
        rows["sample_weight"] = source.part(slice(None))[1]
    with float64():
        data = jax.device_put((rows, prior))
        state = _init(
            jax.random.PRNGKey(seed), to_params(start, prior), _picked(rows, slice(2)), prior
        )
    leaves, structure = jax.tree.flatten(state)
    carried = {str(index): leaf for index, leaf in enumerate(leaves)}

    def advance(steps: int, rate: float) -> Belief:
        with float64():
            state = jax.tree.unflatten(structure, carried.values())
            state, params = _run(state, steps, rate * LEARNING_RATE, *data, batch_size=batch_size)
            carried.update(zip(list(carried), jax.tree.leaves(state), strict=True))
            return guide_posterior(params, prior)

    return Stepper(advance, carried)


def _svi(learning_rate: Array) -> SVI:
    # Gradients shrink a thousandfold near the optimum, and Adam's usual memory would stall there.
    adam = Adam(lambda _: learning_rate, b2=0.99)
    return SVI(model, guide, adam, TraceEnum_ELBO(max_plate_nesting=1))


@jax.jit(compiler_options=IN_TURN)
def _init(key: Array, params: dict[str, Array], rows: dict[str, Array], prior: Prior) -> Any:
    return _svi(0.0).init(key, prior=prior, init_params=params, **rows)


@jax.jit(static_argnames="batch_size", compiler_options=IN_TURN)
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
