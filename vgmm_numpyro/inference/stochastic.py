"""Stochastic ascents: the schedule that they share, and natural-gradient steps."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from vgmm_numpyro.arrays import Array
from vgmm_numpyro.inference.ascent import Ascent, TracePoint, allowed_gain, trace_from
from vgmm_numpyro.inference.problem import Problem
from vgmm_numpyro.inference.rows import EagerRows
from vgmm_numpyro.mixture.belief import Belief
from vgmm_numpyro.mixture.summary import Summary
from vgmm_numpyro.values import flattened, section


class Stepper(NamedTuple):
    advance: Callable[[int, float], Belief]
    """Takes so many steps at this share of the full step size, and returns the posterior."""
    carried: dict[str, Array]
    """All that `advance` keeps from one call to the next."""


MAX_STEPS = 30_000
MINIBATCH_TOL = 1e-4
_ROUND = 25
_SLOWER, _FASTER, _SLOWEST = 0.5, 1.1, 1e-4


def anneal(problem: Problem, stepper: Stepper, tol: float, max_iter: int) -> Ascent:
    """Step in rounds. Each round's exact bound sets the next step size, so nothing is tuned."""
    prior, enough = problem.prior.belief(), allowed_gain(tol, problem.rows.count)
    (advance, carried), checkpoint = stepper, problem.checkpoint.of("anneal")
    saved = checkpoint.saved
    carried |= section(saved, "carried")
    state = problem.assessed(prior, advance(0, 1.0))
    trace, rate, converged = [TracePoint(0, 0.0, float(state.elbo))], 1.0, False
    if saved:
        trace, rate, converged = trace_from(saved), float(saved["rate"]), bool(saved["converged"])
    while trace[-1].steps < max_iter and not (converged and tol > 0):
        steps = min(round(_ROUND / rate**0.5), max_iter - trace[-1].steps)
        started = time.perf_counter()
        posterior = advance(steps, rate)
        seconds, last = time.perf_counter() - started, trace[-1]
        state = problem.assessed(prior, posterior)
        trace.append(TracePoint(last.steps + steps, last.seconds + seconds, float(state.elbo)))
        gain = trace[-1].elbo - last.elbo
        rate = min(max(rate * (_FASTER if gain > 0 else _SLOWER), _SLOWEST), 1.0)
        converged = abs(gain) < enough and state.remaining_gain < enough
        if checkpoint.is_due(last=(converged and tol > 0) or trace[-1].steps == max_iter):
            arrays = {f"carried.{name}": array for name, array in carried.items()}
            checkpoint.keep(trace=trace, rate=rate, converged=converged, **arrays)
    return Ascent(state, trace, bool(converged))


def natural_steps(problem: Problem, summary: Summary, batch_size: int, seed: int) -> Stepper:
    """A natural-gradient step of size rho blends a minibatch's summary into the running one."""
    source, carried = problem.rows.source, flattened(summary=summary, steps=0)
    prior, n_rows = problem.prior.belief(), len(source.table.values)

    def advance(steps: int, rate: float) -> Belief:
        summary = Summary(**section(carried, "summary"))
        rng = np.random.default_rng([seed, carried["steps"].item()])
        for _ in range(steps):
            batch = source.table.picked(rng.choice(n_rows, batch_size, replace=False))
            seen, _ = EagerRows(source.of(batch)).sweep(prior.updated(summary).log_rho())
            size = rate * min(0.5, batch_size / (10 * summary.mean.size))
            summary = summary.scaled(1 - size).merged(seen.scaled(size * n_rows / batch_size))
        carried.update(flattened(summary=summary, steps=carried["steps"] + steps))
        return prior.updated(summary)

    return Stepper(advance, carried)
