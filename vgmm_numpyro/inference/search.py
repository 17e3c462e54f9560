"""The search for the number of components, and for a good optimum at that number."""

from __future__ import annotations

import itertools
import json
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from vgmm_numpyro.archive import Arrays
from vgmm_numpyro.data.arguments import most_components
from vgmm_numpyro.data.replication import replication
from vgmm_numpyro.data.sampling import (
    sampled,
    sampled_by_class,
    sampled_by_group,
)
from vgmm_numpyro.data.source import Source
from vgmm_numpyro.inference import moves
from vgmm_numpyro.inference.ascent import RACE_TOL, race
from vgmm_numpyro.inference.moves import Move
from vgmm_numpyro.inference.past import Past, RowsWithPast
from vgmm_numpyro.inference.problem import Problem, State
from vgmm_numpyro.inference.rows import EagerRows
from vgmm_numpyro.inference.starts import k_means_start, sample_size, views
from vgmm_numpyro.mixture.belief import Belief
from vgmm_numpyro.mixture.labels import unlabelled
from vgmm_numpyro.mixture.summary import Summary, active

RACE_ITERATIONS = 40
_RACE_WORK = 2e7  # N * K * (D + 8)^2 that one iteration of a race may cost
_FEWEST_RIVALS, _MOST_RIVALS = 3, 10
_FEWEST_ROWS_EACH = 10
_LEAST_GAIN = 0.05


def charged_for_repeats(problem: Problem) -> Problem:
    """Raise the cost of a component, so that repeated rows do not each earn one.

    A component that shrinks onto one of n distinct rows gains about ln n, for each column and copy.
    """
    source = problem.rows.source
    copies, distinct = replication(source.table, source.units)
    charge = (copies - 1) * (len(source.blur) + 1) * math.log(distinct)
    return replace(problem, component_cost=problem.component_cost + charge)


class Start(NamedTuple):
    """Where the final ascent should start, and the best score seen at each K."""

    prior: Belief
    summary: Summary
    scores: dict[int, float]


def search(
    problem: Problem, slots: int | None, seed: int, race_iterations: int, moving: bool
) -> Start:
    """Many rows are searched on a sample first. If `moving`, moves then go on with all of them."""
    whole = _Search(problem, slots, np.random.default_rng(seed), race_iterations)
    source = problem.rows.source
    if slots and problem.prior.classes:
        return whole.from_labels(slots, moving)
    if source.table.size <= sample_size(slots or 1, source):
        state = whole.from_starts(moving)
        return Start(state.prior, state.summary, whole.scores)
    prior, summary = whole.on_a_sample(source, moving)
    if not moving:
        return Start(prior, summary, {})
    state = whole.climbed("whole", lambda: whole.raced(prior, [summary]))
    return Start(state.prior, state.summary, whole.scores)


def search_onward(problem: Problem, slots: int | None, past: Past) -> Start:
    """Moves from an earlier fit, for rows that come after it."""
    whole = _Search(problem, slots, np.random.default_rng(0), RACE_ITERATIONS)
    summary, _ = problem.rows.sweep(past.prior.updated(past.summary).log_rho())
    state = whole.raced(past.prior, [summary])
    if problem.prior.classes:
        state = whole.with_free_slots_tried(state)
    else:
        state = whole.climbed("onward", lambda: state)
    if slots is None and state.size > 2:
        # Sorted rows cut one cloud into slices, no two of which are worth joining alone.
        joined = [
            whole.raced(state.prior, [start], float(state.score))
            for start in moves.coarsenings(state, whole.rng)
        ]
        if (best := reduce(_better, joined, state)) is not state:
            state = whole.climbed("joined", lambda: best)
    return Start(state.prior, state.summary, whole.scores)


@dataclass(frozen=True)
class _Search:
    """Moves on one set of rows. With `slots` given, K stays at that, empty slots included."""

    problem: Problem
    slots: int | None
    rng: np.random.Generator
    race_iterations: int
    scores: dict[int, float] = field(default_factory=dict)

    def on_a_sample(self, source: Source, moving: bool) -> tuple[Belief, Summary]:
        """What a search of some rows finds, as a start for all of them."""
        size = sample_size(self.slots or 1, source)
        sample, groups = sampled_by_group(source.table, size, self.rng)
        # At full weight, each sampled row would look like a cluster of identical rows.
        copies = max(sample.count / size, 1)
        rows = EagerRows(source.of(sample.repeated(1 / copies)))
        problem = replace(self.problem, rows=rows, checkpoint=self.problem.checkpoint.of("sample"))
        state = replace(self, problem=problem, scores={}).from_starts(moving)
        if sample.group is None:
            return state.prior, state.summary.scaled(copies)
        # More copies would make the sample's chance differences between groups look real.
        return state.prior, state.summary.among_groups(groups, source.table.n_groups)

    def from_labels(self, size: int, moving: bool) -> Start:
        """Race starts from the labelled rows against what the rows show without their labels."""
        from vgmm_numpyro.inference import label_starts  # SciPy's optimisers are slow to import.

        source, classes = self.problem.rows.source, self.problem.prior.classes
        taken = sum(name is not None for name in classes)
        restarts = self._rivals(size, fewest=1) if size > len(set(classes) - {None}) else 1
        some = source.of(sampled_by_class(source.table, sample_size(size, source), size, self.rng))
        starts = [label_starts.from_labels(some, size, taken, self.rng) for _ in range(restarts)]
        if moving and unlabelled(some.table.slots).any():
            free = replace(self, problem=replace(self.problem, relabel=True))
            starts.append(
                label_starts.matched(some, *free.on_a_sample(source.unlabelled(), moving))
            )
        if len(starts) == 1:
            return Start(
                self.problem.settled(self.problem.first_prior(size), starts[0]), starts[0], {}
            )
        state = self.raced(self.problem.first_prior(size), starts)
        return Start(state.prior, state.summary, {})

    def with_free_slots_tried(self, state: State) -> State:
        """Offer each empty slot that no class owns the new rows of some other component."""
        rows, classes = self.problem.rows, self.problem.prior.classes
        assert isinstance(rows, RowsWithPast)
        for slot in (k for k, name in enumerate(classes) if name is None):
            if slot not in active(state.summary.count) and (births := moves.births(state, rows)):
                starts = [
                    moves.applied_in_place(state.summary, move, slot)
                    for move in births[: self._rivals(state.size)]
                ]
                state = _better(state, self.raced(state.prior, starts, float(state.score)))
        return state

    def from_starts(self, moving: bool) -> State:
        if self.slots is not None:
            start = partial(self._k_means, self.slots, self._rivals(self.slots, fewest=1))
            return self.climbed("slots", start) if moving else start()
        from_one = self.climbed("one", partial(self._k_means, 1))
        many = partial(self._best_doubling, 2 * from_one.size + 2)
        return _better(from_one, self.climbed("many", many, known=from_one))

    def _best_doubling(self, size: int) -> State:
        """Single splits can stall, as on a grid. So double K while that helps, or is cheap."""
        best = last = self._k_means(min(size, self._most_components))
        while (size := 2 * size) <= self._most_components // _FEWEST_ROWS_EACH:
            if last is not best and self._rivals(size, fewest=0) == 0:
                break
            last = self._k_means(size, bar=float(best.score))
            best = _better(best, last)
        return best

    def climbed(self, name: str, start: Callable[[], State], known: State | None = None) -> State:
        """Repeat a kind of move while it helps, then try the others, until none does.

        Every round gains a fixed margin, or lowers K, or uses up a kind. So the climb ends.
        """
        kinds = [self._shrunk, self._grown] + [self._swapped] * (self.slots is not None)
        checkpoint = self.problem.checkpoint.of(name)
        if saved := checkpoint.saved:
            state, untried = self.problem.resumed(saved), saved["untried"].tolist()
            self.scores.update(scores_from(saved))
            self.rng.bit_generator.state = json.loads(str(saved["rng"]))
        else:
            state, untried = start(), list(range(len(kinds)))
        while untried:
            if known and known.size == state.size and abs(known.score - state.score) < self._margin:
                break
            kind, last = untried[0], state
            state = _better(state, kinds[kind](state))
            margin = self._margin * max(state.size - last.size, 1)
            if state.size > last.size and state.score <= last.score + margin:
                # So small a gain may come only from the extra steps, so give the smaller fit some.
                state = _better(_better(last, self.raced(last.prior, [last.summary])), state)
            if state.score > last.score + margin or state.size < last.size:
                untried = [kind] + [other for other in range(len(kinds)) if other != kind]
            else:
                untried = untried[1:]
            if checkpoint.is_due(last=not untried):
                rng, scores = json.dumps(self.rng.bit_generator.state), list(self.scores.items())
                checkpoint.keep(
                    prior=state.prior, basis=state.basis, untried=untried, scores=scores, rng=rng
                )
        return state

    def raced(self, prior: Belief, starts: list[Summary], bar: float = -np.inf) -> State:
        state = race(self.problem, prior, starts, bar, self.race_iterations)
        if self.slots is None and len(active(state.summary.count)) < state.size:
            trimmed = self.raced(state.prior, [moves.applied(state.summary, [], None)], bar)
            # ln K! can overpay for an empty slot, so such a state is only ever a runner-up.
            if state.score < trimmed.score:
                self._record(state)
            return trimmed
        self._record(state)
        return state

    def _record(self, state: State) -> None:
        self.scores[state.size] = max(float(state.score), self.scores.get(state.size, -np.inf))

    def _shrunk(self, state: State) -> State:
        return self._together_or_singly(state, moves.removals(state), state.size)

    def _grown(self, state: State) -> State:
        room = (self.slots or self._most_components) - len(active(state.summary.count))
        return self._together_or_singly(state, self._splits(state), room) if room > 0 else state

    def _swapped(self, state: State) -> State:
        """Free a slot and split into it, in one move."""
        rivals = self._rivals(state.size)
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
        return self._tried(state, [[move] for move in options[: self._rivals(state.size)]])

    def _tried(self, state: State, plans: list[list[Move]]) -> State:
        starts = [moves.applied(state.summary, plan, self.slots) for plan in plans]
        return self.raced(state.prior, starts, float(state.score)) if starts else state

    def _splits(self, state: State) -> list[Move]:
        rows = self.problem.rows
        source, size = rows.source, 2 * sample_size(state.size, rows.source)
        births = moves.births(state, rows) if isinstance(rows, RowsWithPast) else []
        if source.table.size <= size:
            return moves.by_turns(
                births, moves.splits(state, source.of(source.table.joined()), self.rng)
            )
        table = sampled(source.table, size, self.rng, moves.importance(state, source))
        # A sampled row stands for many, so the noise that a cut fits is magnified as many times.
        luck = source.table.size / size * (len(source.blur) + 3)
        found = moves.splits(state, source.of(table), self.rng)
        return moves.by_turns(
            births, [replace(move, promise=move.promise - luck) for move in found]
        )

    def _k_means(self, size: int, restarts: int = 1, bar: float = -np.inf) -> State:
        source = self.problem.rows.source
        source = source.of(source.table.joined())
        each = views(source, "means" in self.problem.prior.vary)
        chosen = itertools.islice(
            itertools.cycle(each), max(restarts, len(each)) if size > 1 else 1
        )
        starts = [k_means_start(source, view, size, self.rng) for view in chosen]
        return self.raced(self.problem.first_prior(size), starts, bar)

    def _rivals(self, size: int, fewest: int = _FEWEST_RIVALS) -> int:
        """How many starts to race at once."""
        table = self.problem.rows.source.table
        work = table.size * size * (table.values.shape[1] + 8) ** 2
        return int(np.clip(_RACE_WORK // work, fewest, _MOST_RIVALS))

    @property
    def _margin(self) -> float:
        """A gain that a rough ascent can be trusted for."""
        return max(RACE_TOL * self.problem.rows.count, _LEAST_GAIN)

    @property
    def _most_components(self) -> int:
        table = self.problem.rows.source.table
        return max(
            int(
                min(most_components(table.values.shape[1], table.n_groups), self.problem.rows.total)
            ),
            1,
        )


def scores_from(saved: Arrays) -> dict[int, float]:
    return {int(size): score for size, score in saved["scores"].tolist()}


def _better(state: State, rival: State) -> State:
    return rival if rival.score > state.score + 1e-6 else state
