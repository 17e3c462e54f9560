"""The ELBO as NumPyro's own `TraceEnum_ELBO` computes it, a block of rows at a time."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import jax
import numpy as np
from numpyro.infer import TraceEnum_ELBO
from numpyro.infer.util import log_density

from vgmm_numpyro.data.table import Table
from vgmm_numpyro.parts.compose import compose
from vgmm_numpyro.parts.draws import Draws
from vgmm_numpyro.parts.model import Model
from vgmm_numpyro.parts.prior import Prior
from vgmm_numpyro.ppl import guide, model
from vgmm_numpyro.ppl.compiling import QUICKLY
from vgmm_numpyro.ppl.inputs import inputs, traceable
from vgmm_numpyro.ppl.params import to_params
from vgmm_numpyro.ppl.values import sites_at
from vgmm_numpyro.support.arrays import Array
from vgmm_numpyro.support.forks import float64
from vgmm_numpyro.support.values import take

Sites = dict[str, Array]

_FEW_CELLS = 20_000  # Optimising the code for so few would take longer than it saves.


def elbo_draws(
    blocks: Iterable[Table], prior: Prior, posterior: Model, other: Model, draws: Draws
) -> tuple[np.ndarray, np.ndarray]:
    """For each draw theta: NumPyro's ELBO, and ln q(theta) - ln other(theta)."""
    count = len(draws.weights)
    params, elbos = to_params(posterior, compose(prior)), np.zeros(count)
    with float64():
        for block in blocks:
            numbered, rows = traceable(block, prior)
            repeats = 2 if block.n_rows == 1 else 1  # Enumeration fails on a plate of one row.
            rows = jax.tree.map(partial(np.repeat, repeats=repeats, axis=0), rows)
            terms = _QUICK_TERMS if block.n_rows * block.width < _FEW_CELLS else _TERMS
            each = [
                jax.device_get(terms(take(draws, n), params, numbered, rows, (posterior, other)))
                for n in range(count)
            ]
            elbo, of_theta, log_ratios = np.array(each).T
            elbos += (elbo - of_theta) / repeats  # The terms of theta alone must count once.
    return elbos + of_theta, log_ratios


def _terms(draw: Draws, params: Sites, prior: Prior, rows: Sites, both: tuple[Model, Model]) -> Any:
    """The ELBO of these rows at theta, its terms in theta alone, and ln q - ln other."""
    theta = sites_at(draw, prior)
    log_q, log_other = (log_density(_guide_sites, (each,), {}, theta)[0] for each in both)
    log_prior = log_density(_model_sites, (prior,), {}, theta)[0]
    # Sample sites that the parameters name take the given values, so the key is not used.
    arguments = jax.random.key(0), params | theta, model.model, guide.guide
    loss = TraceEnum_ELBO(max_plate_nesting=1).loss(*arguments, prior=prior, **rows)
    return -loss, log_prior - log_q, log_q - log_other


_TERMS, _QUICK_TERMS = jax.jit(_terms), jax.jit(_terms, compiler_options=QUICKLY)


def _model_sites(prior: Prior) -> None:
    p, rows = inputs(prior)
    model.sample_weights(p.weights, rows)
    model.sample_components(p.components, rows)


def _guide_sites(posterior: Model) -> None:
    guide.sample_weights(posterior.weights)
    guide.sample_components(posterior.components)
