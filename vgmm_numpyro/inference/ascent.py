"""Coordinate ascent: update, pass, repeat. A leading batch axis runs several starts at once."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from vgmm_numpyro.arrays import Array
from vgmm_numpyro.inference.ordering import best_order, reordered
from vgmm_numpyro.inference.progress import Tick, silent
from vgmm_numpyro.inference.rows import Rows
from vgmm_numpyro.mixture.belief import Belief
from vgmm_numpyro.mixture.summary import Summary
from vgmm_numpyro.values import value

DEFAULT_TOL = 1e-6
# Gains per row below this are rounding, so no smaller `tol` could be met.
_SMALLEST_TOL = 1e-13


@value
class State:
    posterior: Belief
    counts: Float[Array, "*batch K"]
    """The N_k that made `posterior`."""
    summary: Summary
    """The rows as `posterior` assigns them, which the next update starts from."""
    elbo: Float[Array, "*batch"]


@dataclass(frozen=True)
class Ascent:
    state: State
    trace: list[Array]
    converged: bool


def step(rows: Rows, prior: Belief, summary: Summary) -> State:
    posterior = prior.updated(summary)
    next_summary, evidence = rows.sweep(posterior.log_rho())
    return State(posterior, summary.count, next_summary, evidence - posterior.kl(prior))


def ascend(
    rows: Rows,
    prior: Belief,
    summary: Summary,
    *,
    tol: float,
    max_iter: int,
    relabel: bool,
    tick: Tick = silent,
) -> Ascent:
    """Step until the bound gains less than `tol` per row. With `tol=0`, take every step."""
    relabel = relabel and np.ptp(prior.weights.concentration) > 0
    enough = allowed_gain(tol, rows.count)
    trace: list[Array] = []
    for iteration in range(1, max_iter + 1):
        if relabel:
            summary = reordered(summary, best_order(summary.count, prior.weights))
        state = step(rows, prior, summary)
        gain = np.max(state.elbo - trace[-1]) if trace else np.inf
        summary = state.summary
        trace.append(state.elbo)
        tick(f"gain per row {gain / rows.count:.1e}")
        # A small gain may be rounding, or a saddle that the next update starts to leave.
        slowed = (tol > 0 or iteration == max_iter) and gain < enough
        if slowed and np.max(state.posterior.kl(prior.updated(summary))) < enough:
            return Ascent(state, trace, converged=True)
    return Ascent(state, trace, converged=False)


def allowed_gain(tol: float, n_rows: float) -> float:
    """What a converged fit may still gain in an update. A fit with `tol=0` gets the default."""
    return max(tol or DEFAULT_TOL, _SMALLEST_TOL) * n_rows
