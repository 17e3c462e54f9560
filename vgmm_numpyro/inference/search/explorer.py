"""Trying starts and moves on one set of rows, within a budget."""

from __future__ import annotations

import itertools
import math
from copy import deepcopy
from dataclasses import dataclass, field, replace

import numpy as np

from vgmm_numpyro.data.sampling import gather_sample
from vgmm_numpyro.inference.optimise.driver import Monitor, Stopping
from vgmm_numpyro.inference.optimise.problem import Problem, State
from vgmm_numpyro.inference.optimise.race import RACE_TOL, race
from vgmm_numpyro.inference.search import moves
from vgmm_numpyro.inference.search.moves import Move
from vgmm_numpyro.inference.search.starts import sample_size
from vgmm_numpyro.parts.model import Model
from vgmm_numpyro.parts.summary import Summary

_RACE_WORK = 2e7  # N * K * (D + 8)^2 that one iteration of a race may cost
_FEWEST_RIVALS, _MOST_RIVALS = 3, 10
_LEAST_GAIN = 0.05
_FEWEST_PASSES = 3000  # of one component
_SEARCH_WORK, _ROWS_FOR_THAT_WORK = 9e10, 50_000  # That is about 15 seconds on one core.


@dataclass
class Budget:
    """The work that a search may still do. It is counted, not timed, so that results repeat."""

    left: float

    @staticmethod
    def of(problem: Problem) -> Budget:
        by_rows = _SEARCH_WORK * max(problem.table.n_rows / _ROWS_FOR_THAT_WORK, 1)
        return Budget(max(by_rows, _FEWEST_PASSES * problem.work(1)))


@dataclass(frozen=True)
class Explorer:
    """Tries starts and moves, and notes each K's best. A given `size` holds K there."""

    problem: Problem
    size: int | None
    rng: np.random.Generator
    race_steps: int
    monitor: Monitor
    budget: Budget
    scores: dict[int, float] = field(default_factory=dict)
    quick: bool = False
    """Whether to try only the moves that promise a gain."""
    tol: float = RACE_TOL
    """The gain per row at which a race ends."""
    wanted: int = 0
    """The K that a free search is run for, if any. The best states up to that K are `kept`."""
    kept: dict[int, State] = field(default_factory=dict)

    def freed(self) -> Explorer:
        """The free search that the same seed would give, with half of this one's budget."""
        self.budget.left /= 2
        rng, budget = deepcopy((self.rng, self.budget))
        return replace(
            self,
            monitor=self.monitor.of("free"),
            size=None,
            rng=rng,
            budget=budget,
            scores={},
            wanted=self.size or 0,
            kept={},
        )

    @property
    def margin(self) -> float:
        """A gain that a rough ascent can be trusted for."""
        return max(self.tol * self.problem.table.count, _LEAST_GAIN)

    def is_same(self, state: State, other: State | None) -> bool:
        return bool(
            other and other.size == state.size and abs(other.score - state.score) < self.margin
        )

    def is_done(self, state: State) -> bool:
        """Whether the budget is spent, or the K that is wanted lies far behind."""
        return self.budget.left <= 0 or 0 < 2 * self.wanted < state.size - 2

    def raced(self, prior: Model, starts: list[Summary], bar: float = -np.inf) -> State:
        return self._raced(prior, starts, bar)[0]

    def _raced(self, prior: Model, starts: list[Summary], bar: float) -> tuple[State, np.ndarray]:
        """The winner, and each start's score."""
        end = race(
            self.problem, prior, starts, bar, Stopping(self.tol, self.race_steps), self.monitor
        )
        state = winner = end.state
        self.budget.left -= (end.passes + len(starts)) * self.problem.work(state.size)
        empty = state.size - len(state.summary.active) if self.size is None else 0
        # An empty component's weight costs about ln N, so twice that is the most to win back.
        if empty and state.score + empty * 2 * math.log1p(self.problem.e_step.total) > bar:
            winner = self.raced(state.prior, [moves.applied(state.summary, [], None)], bar)
        # ln K! can overpay for an empty component, so such a state is only ever a runner-up.
        if state is winner or state.score < winner.score:
            self.scores[state.size] = max(float(state.score), self.scores.get(state.size, -np.inf))
            if state.size <= self.wanted:
                self.kept[state.size] = better(self.kept.get(state.size, state), state)
        return winner, end.scores

    def rivals(self, size: int, fewest: int = _FEWEST_RIVALS) -> int:
        """How many starts to race at once."""
        work = self.problem.table.size * size * (self.problem.table.n_columns + 8) ** 2
        return int(np.clip(_RACE_WORK // work, fewest, _MOST_RIVALS))

    def is_dear(self, size: int) -> bool:
        """Whether one pass with so many components costs more than a whole race should."""
        return self.rivals(size, fewest=0) == 0

    @property
    def max_size(self) -> int:
        return max(int(min(self.problem.max_size, self.problem.e_step.total)), 1)

    def shrunk(self, state: State) -> State:
        return self._together_or_singly(state, moves.removals(state), state.size // 2)

    def grown(self, state: State) -> State:
        room = (self.size or self.max_size) - len(state.summary.active)
        return self._together_or_singly(state, self._splits(state), room) if room > 0 else state

    def swapped(self, state: State) -> State:
        """Remove one component and split another, in one move."""
        rivals = self.rivals(state.size)
        downs = moves.removals(state)[:rivals]
        ups = self._splits(state)[:rivals] if downs else []
        ranks = sorted(itertools.product(range(len(ups)), range(len(downs))), key=sum)
        plans = [
            [ups[i], downs[j]] for i, j in ranks if ups[i].removed.isdisjoint(downs[j].removed)
        ]
        return self._tried(state, plans[:rivals])

    def _together_or_singly(self, state: State, options: list[Move], most: int) -> State:
        """The promising moves at once. Or else the best few apart, then all that look as good."""
        together = moves.compatible(options)[:most]
        if len(together) > 1 and (rival := self._tried(state, [together])).score > state.score:
            return rival
        singles = [m for m in options[: self.rivals(state.size)] if self._is_worth_trying([m])]
        if not singles:
            return state
        starts = [moves.applied(state.summary, [move], self.size) for move in singles]
        rival, scores = self._raced(state.prior, starts, float(state.score))
        gains = scores - state.score - self.margin
        together = moves.compatible(moves.recalibrated(options, singles, gains))[:most]
        # Among piles, no merge could undo a move.
        if len(together) > 2 and self.problem.blurred is None:
            start = moves.applied(state.summary, together, self.size)
            return better(rival, self.raced(state.prior, [start], float(rival.score)))
        return rival

    def _tried(self, state: State, plans: list[list[Move]]) -> State:
        starts = [
            moves.applied(state.summary, p, self.size) for p in plans if self._is_worth_trying(p)
        ]
        return self.raced(state.prior, starts, float(state.score)) if starts else state

    def _is_worth_trying(self, plan: list[Move]) -> bool:
        return not self.quick or sum(move.promise for move in plan) > 0

    def _splits(self, state: State) -> list[Move]:
        table, size = self.problem.table, 2 * sample_size(state.size, self.problem.table)
        births = moves.births(state, self.problem.e_step)
        sample = gather_sample(table, size, self.rng, moves.importance(state))
        # A sampled row stands for many, so the noise that a cut fits is magnified as many times.
        luck = table.size / size * (table.n_columns + 3) * (table.size > size)
        found = moves.splits(state, sample, self.rng, self.problem.blurred is not None)
        return moves.by_turns(
            births, [replace(move, promise=move.promise - luck) for move in found]
        )


def better(state: State, rival: State) -> State:
    return rival if rival.score > state.score + 1e-6 else state
