"""Rough ascents from several starts, as one batch."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from vgmm_numpyro.inference.optimise.driver import Algorithm, Iterate, Monitor, Stopping, run
from vgmm_numpyro.inference.optimise.momentum import carried_on
from vgmm_numpyro.inference.optimise.problem import Problem, State
from vgmm_numpyro.inference.optimise.squarem import extrapolated_step
from vgmm_numpyro.parts.model import Model
from vgmm_numpyro.parts.summary import Summary
from vgmm_numpyro.support.arrays import Array
from vgmm_numpyro.support.values import stack, take, value

RACE_TOL = 1e-4
_STEPS_TO_THE_BAR, _STEPS_TO_THE_BEST = 5, 3
_ROUNDING = 1e-6  # It must not decide who wins or drops out.
_OF_THE_LEAD = 0.05  # A start that is well ahead has won, and need not converge.


@value
class RaceIterate(Iterate):
    """`state` is the best so far."""

    rivals: State
    """The batch that is still running."""
    earlier: Summary
    """Their summaries a step before."""
    running: np.ndarray
    """Their places among the starts."""
    scores: np.ndarray
    """The best of each start."""
    passes: int
    """Over the rows, by all the rivals together."""


@dataclass(frozen=True)
class Race(Algorithm[RaceIterate]):
    """A start drops out if its pace will not soon pass the best, or `bar`."""

    problem: Problem
    prior: Model
    starts: list[Summary]
    bar: float
    tol: float

    @property
    def hasty(self) -> bool:
        """Whether to skimp on learning the prior, and to stop a start that is well ahead."""
        return self.problem.learning.rough

    def init(self) -> RaceIterate:
        problem = self.problem
        summary = stack([self.prior.weights.expanded(start) for start in self.starts])
        prior = problem.prepared(self.prior, summary)
        rivals = problem.step(
            *problem.in_best_order(prior, summary) if problem.relabel else (prior, summary)
        )
        best, count = _leader(rivals), len(self.starts)
        return RaceIterate(best, 1, rivals, rivals.basis, np.arange(count), rivals.score, count)

    def step(self, iterate: RaceIterate) -> RaceIterate:
        learn = iterate.steps % 2 == 1 or not self.hasty  # It costs half of a step.
        best, earlier = iterate.state, iterate.rivals.summary
        if self.problem.is_slow:
            rivals = extrapolated_step(self.problem, iterate.rivals)
        else:
            start = carried_on(iterate.rivals, iterate.earlier, (iterate.steps - 1) * self.hasty)
            rivals = self.problem.advanced(iterate.rivals, learn, start)
        if (score := rivals.score).max() > best.score + _ROUNDING:
            best = _leader(rivals)
        gain, scores = score - iterate.rivals.score, iterate.scores.copy()
        scores[iterate.running] = np.maximum(score, scores[iterate.running])
        going = self._are_hopeful(score, np.maximum(gain, 0), best.score, learn)
        if going.any() and not going.all():
            rivals, earlier = take(rivals, going), take(earlier, going)
        running, passes = iterate.running[going], iterate.passes + len(gain)
        return RaceIterate(best, iterate.steps + 1, rivals, earlier, running, scores, passes)

    def _are_hopeful(self, score: Array, gain: Array, best: float, learned: bool) -> Array:
        """A step that did not learn the prior says little of how much is left to gain."""
        going = (score + _STEPS_TO_THE_BEST * gain >= best - _ROUNDING) | (best < self.bar)
        if self.hasty and np.isfinite(self.bar):
            going &= gain >= _OF_THE_LEAD * (score - self.bar)
        if learned:
            going &= gain > self.tol * self.problem.table.count
            going &= score + _STEPS_TO_THE_BAR * gain >= self.bar
        return going

    def has_converged(self, iterate: RaceIterate) -> bool:
        return not len(iterate.running)


def _leader(rivals: State) -> State:
    return take(rivals, (rivals.score >= rivals.score.max() - _ROUNDING).argmax())


def race(
    problem: Problem,
    prior: Model,
    starts: list[Summary],
    bar: float,
    stopping: Stopping,
    monitor: Monitor,
) -> RaceIterate:
    """The end of a `Race`. It is brief, so it is not checkpointed."""
    # A merge can beat a state that has not converged, and in a stream it cannot be undone.
    algorithm = Race(
        problem.rough if problem.has_all_rows else problem, prior, starts, bar, stopping.tol
    )
    return run(algorithm, stopping, Monitor(monitor.tick)).last
