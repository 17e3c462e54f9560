"""Rough ascents from several starts, as one batch."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from vgmm_numpyro.inference.optimise.driver import Algorithm, Iterate, Monitor, Stopping, run
from vgmm_numpyro.inference.optimise.problem import SETTLING_STEPS, Problem, State
from vgmm_numpyro.inference.optimise.squarem import accelerated_step
from vgmm_numpyro.parts.model import Model
from vgmm_numpyro.parts.summary import Summary
from vgmm_numpyro.support.values import stack, take, value

RACE_TOL = 1e-4
_STEPS_TO_THE_BAR, _STEPS_TO_THE_BEST = 12, 3
_OF_THE_LEAD = 0.05  # A start that is well ahead has won, and need not converge.


@value
class RaceIterate(Iterate):
    """`state` is the best so far."""

    rivals: State
    """The batch that is still running."""
    running: np.ndarray
    """Their places among the starts."""
    scores: np.ndarray
    """The last of each start."""
    baseline: float
    """What a lead is measured from: the bar, or without one, the best first step."""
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

    def init(self) -> RaceIterate:
        problem, size = self.problem, len(self.starts[0].count)
        summary = stack([self.prior.weights.expanded(start) for start in self.starts])
        # A prior that was learned from several components needs little change to suit a move.
        stale = self.prior is problem.initial(size) or size <= 2
        prior = problem.prepared(self.prior, summary, SETTLING_STEPS if stale else 1)
        rivals = problem.step(
            *problem.in_best_order(prior, summary) if problem.relabel else (prior, summary)
        )
        best, count = take(rivals, rivals.score.argmax()), len(self.starts)
        baseline = self.bar if np.isfinite(self.bar) else best.score
        return RaceIterate(best, 1, rivals, np.arange(count), rivals.score, baseline, count)

    def step(self, iterate: RaceIterate) -> RaceIterate:
        learn = iterate.steps % 2 == 1  # That costs as much as the rest of a step.
        best, rivals = iterate.state, accelerated_step(self.problem, iterate.rivals, learn)
        if (score := rivals.score).max() > best.score:
            best = take(rivals, score.argmax())
        gain, scores = score - iterate.rivals.score, iterate.scores.copy()
        scores[iterate.running] = score
        enough = self.tol * self.problem.table.count
        going = gain > np.maximum(enough, _OF_THE_LEAD * (score - iterate.baseline))
        going &= score + _STEPS_TO_THE_BAR * gain >= self.bar
        going &= score + _STEPS_TO_THE_BEST * gain >= best.score
        if going.any() and not going.all():
            rivals = take(rivals, np.flatnonzero(going))
        running, passes = iterate.running[going], iterate.passes + len(gain)
        return RaceIterate(
            best, iterate.steps + 1, rivals, running, scores, iterate.baseline, passes
        )

    def has_converged(self, iterate: RaceIterate) -> bool:
        return not len(iterate.running)


def race(
    problem: Problem,
    prior: Model,
    starts: list[Summary],
    bar: float,
    stopping: Stopping,
    monitor: Monitor,
) -> RaceIterate:
    """The end of a `Race`. It is brief, so it is not checkpointed."""
    algorithm = Race(problem.rough, prior, starts, bar, stopping.tol)
    return run(algorithm, stopping, Monitor(monitor.tick)).last
