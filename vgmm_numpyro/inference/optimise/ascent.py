"""Coordinate ascent (CAVI): to convergence, from one start."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vgmm_numpyro.inference.optimise.driver import Algorithm, Iterate, Monitor, Run, Stopping, run
from vgmm_numpyro.inference.optimise.momentum import carried_on
from vgmm_numpyro.inference.optimise.problem import Problem, State
from vgmm_numpyro.inference.optimise.squarem import extrapolated_step
from vgmm_numpyro.parts.model import Model
from vgmm_numpyro.parts.summary import Summary
from vgmm_numpyro.support.values import take, value

_SLOWEST_PACE = 0.03
_POLISH_WORK, _POLISH_STEPS = 2e8, 50
_EAGER_STEPS, _LEARN_EVERY = 4, 8


@value
class AscentIterate(Iterate):
    gain: float
    learned: bool
    """Whether the last step also learned the prior."""
    polished: int
    """The steps since the score first settled."""
    drift: float
    """The largest change of a component's share of the rows in the last step."""
    earlier: Summary
    """The summary before that step."""
    streak: int
    """How many steps in a row have had momentum."""


def _at_rest(state: State) -> AscentIterate:
    return AscentIterate(state, 1, np.inf, False, 0, np.inf, state.summary, 0)


@dataclass(frozen=True)
class CoordinateAscent(Algorithm[AscentIterate]):
    problem: Problem
    prior: Model
    summary: Summary
    stopping: Stopping
    enough: float

    def init(self) -> AscentIterate:
        return _at_rest(self.problem.step(self.prior, self.summary))

    def step(self, iterate: AscentIterate) -> AscentIterate:
        problem, last, steps = self.problem, iterate.state, iterate.steps + 1
        early, is_last = self.stopping.tol > 0, steps == self.stopping.max_steps
        slowing = early and iterate.gain < self.enough
        # Learning the prior can cost as much as the E-step, and it soon has little left to do.
        learn = steps <= _EAGER_STEPS or steps % _LEARN_EVERY == 0 or is_last or slowing
        learn = learn or (early and not iterate.drift)  # No row moves, so only the prior can gain.
        polishing, streak = early and (iterate.polished or self._has_settled(iterate)), 0
        if polishing or (early and problem.is_slow):
            state, learn = extrapolated_step(problem, last), True
        else:
            # The ascent must end on a plain step, whose basis is a true summary.
            if early and problem.has_all_rows and steps > 2 and not (slowing or is_last):
                streak = iterate.streak + 1
            state = problem.advanced(last, learn, carried_on(last, iterate.earlier, streak))
            if streak and not state.score >= last.score:
                state, streak = problem.advanced(last, learn), 0
        moved = np.sort(state.summary.count) - np.sort(last.summary.count)
        drift = np.abs(moved).max() / problem.e_step.total
        gain, polished = state.score - last.score, iterate.polished + bool(polishing)
        return AscentIterate(state, steps, gain, learn, polished, drift, last.summary, streak)

    def has_converged(self, iterate: AscentIterate) -> bool:
        """Where components overlap, the score settles long before the weights do.

        So extrapolated steps go on until those settle too, as far as that is cheap.
        """
        affordable = min(_POLISH_WORK // self.problem.work(iterate.state.size), _POLISH_STEPS)
        unpolished = iterate.drift > self.stopping.tol / 2 and iterate.polished < affordable
        # A stream's summary of its earlier rows is a larger error than this would mend.
        whole = self.problem.has_all_rows
        going_on = unpolished and whole and iterate.steps < self.stopping.max_steps
        return not going_on and self._has_settled(iterate)

    def _has_settled(self, iterate: AscentIterate) -> bool:
        # A small gain may be rounding, or a saddle that the next update starts to leave.
        settled = iterate.gain < self.enough and (
            iterate.learned or not self.problem.learning.fields
        )
        return settled and not iterate.streak and iterate.state.remaining_gain < self.enough

    def resume(self, saved: Callable[[Any], Any]) -> AscentIterate:
        kept = saved(_at_rest(self.problem.blank_state()))
        # An update gives the posterior its exact factors, which were not saved.
        return replace(
            kept, state=replace(kept.state, posterior=kept.state.prior.updated(kept.state.basis))
        )


def ascend(
    problem: Problem,
    prior: Model,
    summary: Summary,
    stopping: Stopping,
    monitor: Monitor,
    trim: bool,
) -> Run[Any]:
    """Step until the score stops rising. To `trim` is to go on without components that empty."""
    # The ascent slows as a column's gaps grow, so that the same gain leaves more to come.
    pace = max(problem.e_step.seen_share, _SLOWEST_PACE)
    enough = Stopping(stopping.tol * pace).enough(problem.table.count)
    # Components that changed places would spoil the extrapolation, so they are sorted last.
    algorithm = CoordinateAscent(problem.unsorted, prior, summary, stopping, enough)
    result = run(algorithm, stopping, monitor.of("ascent"))
    state = result.last.state
    if problem.relabel and problem.in_best_order(state.prior, state.basis)[1] is not state.basis:
        state = problem.step(state.prior, state.basis)
        result = result._replace(last=replace(result.last, state=state))
    if not trim or len(alive := state.basis.active) == state.size:
        return result
    summary = take(state.summary.editable, alive)
    return ascend(
        problem,
        problem.prepared(state.prior, summary),
        summary,
        stopping,
        monitor.of("trimmed"),
        trim,
    )
