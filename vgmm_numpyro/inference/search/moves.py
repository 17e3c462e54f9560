"""Split, merge and delete moves. Each edits a summary to propose, and an E-step must confirm it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import gammaln

from vgmm_numpyro.data.gaps import by_number_of_gaps
from vgmm_numpyro.data.table import Table
from vgmm_numpyro.data.ties.blurring import gather_blurred
from vgmm_numpyro.inference.estep.base import EStep
from vgmm_numpyro.inference.optimise.problem import State
from vgmm_numpyro.inference.search.k_means import k_means
from vgmm_numpyro.parts.interfaces import Splits
from vgmm_numpyro.parts.summary import Summary
from vgmm_numpyro.support.linalg import nearest_pairs
from vgmm_numpyro.support.softmax import best
from vgmm_numpyro.support.values import concatenate, map_arrays, stack, take

_NEIGHBOURS = 3
_MOST_SURPRISE = 30


@dataclass(frozen=True)
class Move:
    removed: frozenset[int]
    proposals: Summary
    """Of this move and its rivals. Most moves are never tried, so each picks its own late."""
    place: int | slice
    promise: float
    """A guess at the gain in score. Above 0, the move is likely to be confirmed."""

    @property
    def added(self) -> Summary:
        return take(self.proposals, self.place)


def applied(summary: Summary, moves: Iterable[Move], size: int | None) -> Summary:
    """The edited summary without its empty components, then padded to `size` if that is given."""
    moves = list(moves)
    removed = frozenset().union(*(move.removed for move in moves))
    kept = np.array([k for k in summary.active.tolist() if k not in removed], dtype=np.intp)
    edited = concatenate([take(summary.editable, kept), *(move.added for move in moves)])
    if size is None or size == len(edited.count):
        return edited
    empty = map_arrays(lambda a: np.zeros((size - len(a), *a.shape[1:])), edited)
    return concatenate([edited, empty])


def applied_in_place(summary: Summary, split: Move, empty: int) -> Summary:
    """The split's first part keeps its place, and the second takes an empty one."""
    order = np.arange(size := len(summary.count))
    order[[*split.removed, empty]] = size, size + 1
    return take(concatenate([summary.editable, split.added]), order)


def coarsenings(state: State, rng: np.random.Generator) -> Iterator[Summary]:
    """The components joined by k-means into half as many, a quarter as many, and so on."""
    summary, size = state.summary.editable, state.size
    while size := size // 2:
        labels = k_means(summary.mean.T, summary.count, size, rng)
        sets = ([take(summary, k) for k in np.flatnonzero(labels == j)] for j in np.unique(labels))
        yield stack([Summary.of_all(parts) for parts in sets])


def compatible(moves: Iterable[Move]) -> list[Move]:
    """The promising moves, taken in order, that touch no component twice."""
    chosen: list[Move] = []
    for move in moves:
        if move.promise > 0 and all(move.removed.isdisjoint(other.removed) for other in chosen):
            chosen.append(move)
    return chosen


def recalibrated(options: list[Move], tried: list[Move], gains: np.ndarray) -> list[Move]:
    """With the gains of those that were tried as their promise, and the rest's corrected by them.

    Promises run low by about the same amount for all the moves of a kind.
    """
    errors: dict[int, list[float]] = {}
    for move, gain in zip(tried, gains, strict=True):
        errors.setdefault(len(move.removed), []).append(gain - move.promise)
    known = {id(move): gain for move, gain in zip(tried, gains, strict=True)}
    least = {kind: min(each) for kind, each in errors.items()}
    return _ranked(
        replace(m, promise=known.get(id(m), m.promise + least.get(len(m.removed), -np.inf)))
        for m in options
    )


def splits(state: State, sample: Table, rng: np.random.Generator, piles: bool) -> list[Move]:
    """Ways to divide a component, judged on `sample`, the most promising first.

    If its rows have `piles` of tied values, a split must be promising with those hidden.
    """
    summary, components = state.summary, state.posterior.components
    joint, parts = state.posterior.log_joint(), sample.slices(sample.cells_by_row(state.size))
    labels = np.concatenate([best(joint(sample.picked(part).rows())) for part in parts])
    rankings: dict[int, list[tuple[int, Splits, bool]]] = {}
    for k in (k for k in summary.active.tolist() if (labels == k).sum() > 1):
        own = sample.picked(labels == k)
        own = replace(own, weights=own.copies * (summary.count[k] / own.copies.sum()))
        blurred = gather_blurred(own) if piles else None
        found = components.splits(state.prior.components, summary, k, blurred or own, rng)
        for ranking, each in enumerate(found):
            rankings.setdefault(ranking, []).append((k, each, bool(blurred)))
    return by_turns(*(_judged(state, *zip(*each, strict=True)) for each in rankings.values()))


def _judged(state: State, owners: Any, found: Any, must_promise: Any) -> list[Move]:
    """All the components' splits in one batch, which costs little more than one's."""
    judged, proposed = (concatenate(each) for each in zip(*found, strict=True))
    owners, must_promise = np.repeat(
        [owners, must_promise], [len(s.judged.count) for s in found], 1
    )
    if (sums := state.summary.gate_sums) is not None:  # Guess that the gate treats halves alike.
        each = sums[owners] / state.summary.count[owners, None]
        proposed = replace(proposed, gate_sums=proposed.count[..., None] * each[:, None])
    whole = _joined(state, take(judged, np.s_[:, 0]), take(judged, np.s_[:, 1]))
    promise = _worth(state, judged).sum(-1) - _worth(state, whole)
    wanted = np.flatnonzero((promise > 0) | (must_promise == 0)).tolist()
    return _ranked(
        Move(frozenset([int(owners[j])]), proposed, j, float(promise[j])) for j in wanted
    )


def births(state: State, e_step: EStep) -> list[Move]:
    """In a stream, ways to part a component's new rows from its old ones."""
    if (both := e_step.old_and_new(state.posterior.log_joint())) is None:
        return []
    old, new = (each.editable for each in both)
    promise = _worth(state, old) + _worth(state, new) - _worth(state, state.summary)
    mixed = np.flatnonzero(old.holds_rows & new.holds_rows).tolist()
    parted = map_arrays(lambda *halves: np.stack(halves, axis=1), old, new)
    return _ranked(Move(frozenset([k]), parted, k, promise[k]) for k in mixed)


def importance(state: State) -> Callable[[Table], np.ndarray]:
    """How much to favour each row in a sample for `splits`: the badly explained, and the rare."""
    joint, means = state.posterior.log_joint(), state.summary.mean
    rarity = state.basis.count.mean() / np.maximum(state.basis.count, 1)
    log_weights = 0 if joint.varies else joint.log_weights

    def of_rows(table: Table) -> np.ndarray:
        order = by_number_of_gaps(table.values) if table.has_gaps else None
        favours = np.empty(len(table.values))
        for part in table.slices(table.cells_by_row(len(means))):
            index = part if order is None else order[part]
            density, misfit = joint.density.with_misfit(table.picked(index).rows())
            labels = best(density + log_weights)
            surprise = np.clip(misfit[labels, np.arange(len(labels))], 0, _MOST_SURPRISE)
            favours[index] = 1 + rarity[labels] + surprise**2
        return favours

    return of_rows


def removals(state: State) -> list[Move]:
    """Ways to lose a component: the best merges and the best deletes, by turns."""
    alive = state.summary.active
    if len(alive) < 2:
        return []
    return by_turns(_merges(state, alive), _deletes(state.summary.editable, alive))


def _merges(state: State, alive: np.ndarray) -> list[Move]:
    summary = state.summary.editable
    pairs = alive[nearest_pairs(take(state.posterior.components, alive).separations(), _NEIGHBOURS)]
    first, second = take(summary, pairs[0]), take(summary, pairs[1])
    joined, worth = _joined(state, first, second), _worth(state, summary)
    # Joining loses the entropy of the choice between the two: at most about twice the smaller's.
    promise = _worth(state, joined) - worth[pairs].sum(0)
    promise -= 2 * np.minimum(first.entropy, second.entropy)
    return _ranked(
        Move(frozenset(pair), joined, slice(j, j + 1), float(promise[j]))
        for j, pair in enumerate(pairs.T.tolist())
    )


def _joined(state: State, first: Summary, second: Summary) -> Summary:
    return first.merged(second, state.prior.components.joined(first, second))


def _deletes(summary: Summary, alive: np.ndarray) -> list[Move]:
    """First those whose rows the others can take over most cheaply."""
    # Entropy per row is -E[ln r], which is large where others already share the rows.
    shared = summary.entropy[alive] / summary.count[alive]
    cost = -summary.count[alive] * np.log(np.clip(-np.expm1(-shared), 1e-9, 0.9))
    each = zip(alive.tolist(), cost.tolist(), strict=True)
    return _ranked(Move(frozenset([k]), summary, slice(0), -own) for k, own in each)


def _worth(state: State, summary: Summary) -> np.ndarray:
    """What each component adds to the score, roughly, whatever the others are."""
    evidence = state.prior.components.log_evidence(summary)
    return evidence + gammaln(summary.count + 1) - np.log1p(state.basis.count.sum())


def _ranked(moves: Iterable[Move]) -> list[Move]:
    return sorted(moves, key=lambda move: -round(move.promise, 6))


def by_turns(*rankings: list[Move]) -> list[Move]:
    return [move for turn in itertools.zip_longest(*rankings) for move in turn if move]
