"""Hill climbing by splits, merges, deletes and swaps, on one set of rows."""

from __future__ import annotations

import itertools
import json
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from vgmm_numpyro.data.sampling import gather_sample
from vgmm_numpyro.inference.optimise.ascent import RACE_TOL, race
from vgmm_numpyro.inference.optimise.driver import Algorithm, Iterate, Monitor, Stopping, run
from vgmm_numpyro.inference.optimise.problem import Problem, State
from vgmm_numpyro.inference.search import moves
from vgmm_numpyro.inference.search.moves import Move
from vgmm_numpyro.inference.search.starts import sample_size
from vgmm_numpyro.parts.model import Model
from vgmm_numpyro.parts.summary import Summary
from vgmm_numpyro.support.values import value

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
        return max(RACE_TOL * self.problem.table.count, _LEAST_GAIN)

    def is_same(self, state: State, other: State | None) -> bool:
        return bool(
            other and other.size == state.size and abs(other.score - state.score) < self.margin
        )

    def is_done(self, state: State) -> bool:
        """Whether the budget is spent, or the K that is wanted lies far behind."""
        return self.budget.left <= 0 or 0 < 2 * self.wanted < state.size - 2

    def climbed(self, name: str, start: Callable[[], State], known: State | None = None) -> State:
        """The top of a `Climb`."""
        return run(Climb(self, start, known), Stopping(RACE_TOL), self.monitor.of(name)).last.state

    def raced(self, prior: Model, starts: list[Summary], bar: float = -np.inf) -> State:
        end = race(self.problem, prior, starts, bar, self.race_steps, self.monitor)
        state = winner = end.state
        self.budget.left -= (end.passes + len(starts)) * self.problem.work(state.size)
        if self.size is None and len(state.summary.active) < state.size:
            winner = self.raced(state.prior, [moves.applied(state.summary, [], None)], bar)
        # ln K! can overpay for an empty component, so such a state is only ever a runner-up.
        if state is winner or state.score < winner.score:
            self.scores[state.size] = max(float(state.score), self.scores.get(state.size, -np.inf))
            if state.size <= self.wanted:
                self.kept[state.size] = better(self.kept.get(state.size, state), state)
        return winner

    def rivals(self, size: int, fewest: int = _FEWEST_RIVALS) -> int:
        """How many starts to race at once."""
        work = self.problem.table.size * size * (self.problem.table.n_columns + 8) ** 2
        return int(np.clip(_RACE_WORK // work, fewest, _MOST_RIVALS))

    @property
    def max_size(self) -> int:
        return max(int(min(self.problem.max_size, self.problem.e_step.total)), 1)

    def shrunk(self, state: State) -> State:
        return self._together_or_singly(state, moves.removals(state), state.size)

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
        together = moves.compatible(options)[:most]
        if len(together) > 1 and (rival := self._tried(state, [together])).score > state.score:
            return rival
        return self._tried(state, [[move] for move in options[: self.rivals(state.size)]])

    def _tried(self, state: State, plans: list[list[Move]]) -> State:
        plans = [plan for plan in plans if not self.quick or sum(m.promise for m in plan) > 0]
        starts = [moves.applied(state.summary, plan, self.size) for plan in plans]
        return self.raced(state.prior, starts, float(state.score)) if starts else state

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


@value
class ClimbIterate(Iterate):
    untried: np.ndarray
    """The kinds of move that may still help, in the order to try them."""
    explorer: str
    """Its scores, random state and budget, in JSON, for a checkpoint."""
    kept: dict[str, State]


@dataclass(frozen=True)
class Climb(Algorithm[ClimbIterate]):
    """Repeats a kind of move while it helps, then tries the others, until none does.

    Every step gains a fixed margin, or lowers K, or uses up a kind. So the climb ends.
    """

    explorer: Explorer
    start: Callable[[], State]
    known: State | None
    """A top that was reached before. There is no need to climb it again."""

    def init(self) -> ClimbIterate:
        return self._iterate(self.start(), 0, range(len(self._kinds)))

    def step(self, iterate: ClimbIterate) -> ClimbIterate:
        last, (kind, *untried) = iterate.state, iterate.untried
        state = better(last, self._kinds[kind](last))
        margin = self.explorer.margin * max(state.size - last.size, 1)
        if state.size > last.size and state.score <= last.score + margin:
            # So small a gain may come only from the extra steps, so give the smaller fit some.
            state = better(better(last, self.explorer.raced(last.prior, [last.summary])), state)
        if state.score > last.score + margin or state.size < last.size:
            untried = [kind] + [other for other in range(len(self._kinds)) if other != kind]
        return self._iterate(state, iterate.steps + 1, untried)

    def has_converged(self, iterate: ClimbIterate) -> bool:
        explorer, state = self.explorer, iterate.state
        return (
            explorer.is_same(state, self.known)
            or explorer.is_done(state)
            or not len(iterate.untried)
        )

    def resume(self, saved: Callable[[Any], Any]) -> ClimbIterate:
        explorer, blank = self.explorer, self.explorer.problem.blank_state()
        empty = ClimbIterate(blank, 0, np.zeros(0), "", {})
        own = json.loads(str(saved(empty).explorer))
        scores, explorer.rng.bit_generator.state, explorer.budget.left, sizes = own
        iterate = saved(replace(empty, kept=dict.fromkeys(sizes, blank)))
        explorer.scores.update(scores)
        explorer.kept.update({int(size): state for size, state in iterate.kept.items()})
        return iterate

    def _iterate(self, state: State, steps: int, untried: Any) -> ClimbIterate:
        explorer, random = self.explorer, self.explorer.rng.bit_generator.state
        kept = {str(size): each for size, each in explorer.kept.items()}
        own = [list(explorer.scores.items()), random, explorer.budget.left, list(kept)]
        return ClimbIterate(state, steps, np.array(untried, int), json.dumps(own), kept)

    @property
    def _kinds(self) -> list[Any]:
        explorer = self.explorer
        if explorer.problem.blurred is not None:
            # A merge could join different clusters' rows, for the sake of a tie that they share.
            return [explorer.grown]
        return [explorer.shrunk, explorer.grown] + [explorer.swapped] * (explorer.size is not None)


def better(state: State, rival: State) -> State:
    return rival if rival.score > state.score + 1e-6 else state
