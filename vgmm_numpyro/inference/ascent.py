"""Coordinate ascent: step until the score stops rising."""

from __future__ import annotations

import time
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from vgmm_numpyro.archive import Arrays
from vgmm_numpyro.inference.leaps import stride
from vgmm_numpyro.inference.problem import Problem, State
from vgmm_numpyro.mixture.belief import Belief
from vgmm_numpyro.mixture.summary import Summary, active
from vgmm_numpyro.values import stack, take

DEFAULT_TOL, DEFAULT_MAX_ITER = 1e-6, 1000
# Gains per row below this are rounding, so no smaller `tol` could be met.
_SMALLEST_TOL = 1e-13
RACE_TOL = 1e-4
_HORIZON = 12
_SLOWEST_PACE = 0.03
_EAGER_STEPS, _LEARN_EVERY = 4, 4


class TracePoint(NamedTuple):
    steps: int
    seconds: float
    elbo: float


@dataclass(frozen=True)
class Ascent:
    state: State
    trace: list[TracePoint]
    converged: bool


def ascend(problem: Problem, prior: Belief, summary: Summary, tol: float, max_iter: int) -> Ascent:
    """Step until the score gains less than `tol` per row. With `tol=0`, take every step."""
    # The ascent slows as a column's gaps grow, so that the same gain leaves more to come.
    pace = max(float(problem.rows.source.seen.min()) / problem.rows.count, _SLOWEST_PACE)
    enough = allowed_gain(tol * pace, problem.rows.count)
    checkpoint = problem.checkpoint.of("ascent")
    started = time.perf_counter()
    if saved := checkpoint.saved:
        state, trace = problem.resumed(saved), trace_from(saved)
        slowed, converged = bool(saved["slowed"]), bool(saved["converged"])
    else:
        state, slowed, converged = problem.step(prior, summary), False, False
        trace = [TracePoint(1, time.perf_counter() - started, float(state.elbo))]
    while len(trace) < max_iter and not converged:
        # Learning the prior can cost as much as the pass, and it soon has little left to do.
        count = len(trace) + 1
        due = slowed or count <= _EAGER_STEPS or count % _LEARN_EVERY == 0 or count == max_iter
        previous, state = state.score, (stride if tol else Problem.advanced)(problem, state, due)
        trace.append(TracePoint(count, time.perf_counter() - started, float(state.elbo)))
        slowed = (tol > 0 or count == max_iter) and bool(state.score - previous < enough)
        # A small gain may be rounding, or a saddle that the next update starts to leave.
        settled = slowed and (due or not problem.learning.fields)
        converged = settled and state.remaining_gain < enough
        if checkpoint.is_due(last=converged or count == max_iter):
            checkpoint.keep(
                prior=state.prior,
                basis=state.basis,
                trace=trace,
                slowed=slowed,
                converged=converged,
            )
    return Ascent(state, trace, bool(converged))


def ascend_and_trim(
    problem: Problem, prior: Belief, summary: Summary, tol: float, max_iter: int
) -> Ascent:
    """`ascend`, and again without any component that emptied on the way."""
    ascent = ascend(problem, prior, summary, tol, max_iter)
    state = ascent.state
    if len(alive := active(state.basis.count)) == state.size:
        return ascent
    problem = replace(problem, checkpoint=problem.checkpoint.of("trimmed"))
    summary = take(state.summary, alive)
    return ascend_and_trim(problem, problem.settled(state.prior, summary), summary, tol, max_iter)


def trace_from(saved: Arrays) -> list[TracePoint]:
    return [TracePoint(int(steps), *rest) for steps, *rest in saved["trace"].tolist()]


def race(
    problem: Problem, prior: Belief, starts: list[Summary], bar: float, max_iter: int
) -> State:
    """The best of several rough ascents, run as one batch.

    A start drops out once, at its current pace, it will pass neither the leader nor `bar`.
    """
    summary = stack(starts)
    state = problem.step(problem.settled(prior, summary), summary)
    best, leader = state, int(state.score.argmax())
    for _ in range(max_iter - 1):
        previous, state = state.score, stride(problem, state)
        if state.score.max() > best.score[leader]:
            best, leader = state, int(state.score.argmax())
        gain = state.score - previous
        hopeful = state.score + _HORIZON * gain >= max(bar, best.score[leader])
        running = hopeful & (gain > RACE_TOL * problem.rows.count)
        if not running.any():
            break
        if not running.all():
            state = take(state, np.flatnonzero(running))
    return take(best, leader)


def allowed_gain(tol: float, n_rows: float) -> float:
    """What a converged fit may still gain in an update. A fit with `tol=0` gets the default."""
    return max(tol or DEFAULT_TOL, _SMALLEST_TOL) * n_rows
