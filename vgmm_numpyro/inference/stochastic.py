"""Stochastic ascents: the schedule that they share, and natural-gradient steps."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from vgmm_numpyro.inference.ascent import Ascent, Progress, allowed_gain
from vgmm_numpyro.inference.problem import Problem
from vgmm_numpyro.inference.rows import EagerRows
from vgmm_numpyro.mixture.belief import Belief
from vgmm_numpyro.mixture.summary import Summary

Advance = Callable[[int, float], Belief]
"""Takes so many steps at this share of the full step size, and returns the posterior."""

MAX_STEPS = 30_000
MINIBATCH_TOL = 1e-4
_ROUND = 25
_SLOWER, _FASTER, _SLOWEST = 0.5, 1.1, 1e-4


def anneal(problem: Problem, advance: Advance, tol: float, max_iter: int) -> Ascent:
    """Step in rounds. Each round's exact bound sets the next step size, so nothing is tuned."""
    prior, enough = problem.prior.belief(), allowed_gain(tol, problem.rows.count)
    state = problem.assessed(prior, advance(0, 1.0))
    trace, rate, converged = [Progress(0, 0.0, float(state.elbo))], 1.0, False
    while trace[-1].steps < max_iter and not (converged and tol > 0):
        steps = min(round(_ROUND / rate**0.5), max_iter - trace[-1].steps)
        started = time.perf_counter()
        posterior = advance(steps, rate)
        seconds, last = time.perf_counter() - started, trace[-1]
        state = problem.assessed(prior, posterior)
        trace.append(Progress(last.steps + steps, last.seconds + seconds, float(state.elbo)))
        gain = trace[-1].elbo - last.elbo
        rate = min(max(rate * (_FASTER if gain > 0 else _SLOWER), _SLOWEST), 1.0)
        converged = abs(gain) < enough and state.remaining_gain < enough
    return Ascent(state, trace, converged)


def natural_steps(problem: Problem, summary: Summary, batch_size: int, seed: int) -> Advance:
    """A natural-gradient step of size rho blends a minibatch's summary into the running one."""
    source, rng = problem.rows.source, np.random.default_rng(seed)
    prior, n_rows = problem.prior.belief(), len(source.table.values)

    def advance(steps: int, rate: float) -> Belief:
        nonlocal summary
        for _ in range(steps):
            batch = source.table.picked(rng.choice(n_rows, batch_size, replace=False))
            seen, _ = EagerRows(replace(source, table=batch)).sweep(
                prior.updated(summary).log_rho()
            )
            size = rate * min(0.5, batch_size / (10 * summary.mean.size))
            summary = summary.scaled(1 - size).merged(seen.scaled(size * n_rows / batch_size))
        return prior.updated(summary)

    return advance
