"""Hill climbing by splits, merges, deletes and swaps."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vgmm_numpyro.inference.optimise.driver import Algorithm, Iterate, Stopping, run
from vgmm_numpyro.inference.optimise.problem import State
from vgmm_numpyro.inference.optimise.race import RACE_TOL
from vgmm_numpyro.inference.search.explorer import Explorer, better
from vgmm_numpyro.support.values import value

SHRINK, GROW, SWAP = range(3)
_MOVES = Explorer.shrunk, Explorer.grown, Explorer.swapped
_SLIGHT_GAIN = 0.2  # in nats, for each parameter of a component


def climbed(
    explorer: Explorer,
    name: str,
    start: Callable[[], State],
    known: State | None = None,
    kinds: Sequence[int] = (SHRINK, GROW, SWAP),
    failed: int | None = None,
) -> State:
    """The top of a `Climb`, by those of these kinds of move that the problem allows."""
    if explorer.problem.blurred is not None:
        kinds = [GROW]  # A merge could join different clusters' rows, for a tie that they share.
    kinds = [kind for kind in kinds if kind != SWAP or explorer.size is not None]
    climb = Climb(explorer, start, known, kinds, failed)
    return run(climb, Stopping(RACE_TOL), explorer.monitor.of(name)).last.state


@value
class ClimbIterate(Iterate):
    untried: np.ndarray
    """The kinds of move that may still help, in the order to try them."""
    choosy: np.ndarray
    """Those that have gained so little that only their promising moves are still worth trying."""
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
    kinds: Sequence[int]
    failed: int | None
    """A kind that is known not to help the start."""

    def init(self) -> ClimbIterate:
        return self._iterate(self.start(), 0, [k for k in self.kinds if k != self.failed], [])

    def step(self, iterate: ClimbIterate) -> ClimbIterate:
        last, (kind, *untried), explorer = iterate.state, iterate.untried, self.explorer
        mover = replace(explorer, quick=True) if kind in iterate.choosy else explorer
        state = better(last, _MOVES[kind](mover, last))
        margin, grew = explorer.margin * max(state.size - last.size, 1), state.size > last.size
        if grew and state.score <= last.score + margin:
            # So small a gain may come only from the extra steps, so give the smaller fit some.
            state = better(better(last, explorer.raced(last.prior, [last.summary])), state)
        if state.score > last.score + margin or state.size < last.size:
            untried = [kind] + [other for other in self.kinds if other != kind]
        choosy = [*iterate.choosy, kind] if self._is_slight(last, state, margin) else iterate.choosy
        return self._iterate(state, iterate.steps + 1, untried, choosy)

    def _is_slight(self, last: State, state: State, margin: float) -> bool:
        """A climb that only shrinks must go on, however little each step gains."""
        if state.size == last.size or GROW not in self.kinds:
            return False
        of_a_component = _SLIGHT_GAIN * self.explorer.problem.features * (state.size > last.size)
        return bool(state.score < last.score + max(margin, of_a_component))

    def has_converged(self, iterate: ClimbIterate) -> bool:
        explorer, state = self.explorer, iterate.state
        return (
            explorer.is_same(state, self.known)
            or explorer.is_done(state)
            or not len(iterate.untried)
        )

    def resume(self, saved: Callable[[Any], Any]) -> ClimbIterate:
        explorer, blank = self.explorer, self.explorer.problem.blank_state()
        empty = ClimbIterate(blank, 0, np.zeros(0), np.zeros(0), "", {})
        own = json.loads(str(saved(empty).explorer))
        scores, explorer.rng.bit_generator.state, explorer.budget.left, sizes = own
        iterate = saved(replace(empty, kept=dict.fromkeys(sizes, blank)))
        explorer.scores.update(scores)
        explorer.kept.update({int(size): state for size, state in iterate.kept.items()})
        return iterate

    def _iterate(self, state: State, steps: int, untried: Any, choosy: Any) -> ClimbIterate:
        explorer, random = self.explorer, self.explorer.rng.bit_generator.state
        kept = {str(size): each for size, each in explorer.kept.items()}
        own = [list(explorer.scores.items()), random, explorer.budget.left, list(kept)]
        return ClimbIterate(
            state,
            steps,
            np.array(untried, int),
            np.unique(choosy).astype(int),
            json.dumps(own),
            kept,
        )
