"""Split, merge and delete moves. Each edits a summary to propose, and a pass must confirm it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from scipy.special import gammaln

from vgmm_numpyro.arrays import Array
from vgmm_numpyro.data.source import Source
from vgmm_numpyro.data.table import Table, row_slices
from vgmm_numpyro.families.gaps import by_number_of_gaps, gaps_in
from vgmm_numpyro.families.gauss_wishart import Moments
from vgmm_numpyro.families.linalg import squared_lengths
from vgmm_numpyro.families.softmax import best
from vgmm_numpyro.inference.cuts import best_cuts
from vgmm_numpyro.inference.k_means import k_means
from vgmm_numpyro.inference.past import RowsWithPast
from vgmm_numpyro.inference.problem import State
from vgmm_numpyro.inference.rowwise import cells_by_row
from vgmm_numpyro.inference.summarising import summarise
from vgmm_numpyro.mixture.summary import HALF_A_ROW, Summary, active
from vgmm_numpyro.values import concatenate, map_arrays, stack, take

_NEIGHBOURS = 3
_MOST_SURPRISE = 30


@dataclass(frozen=True)
class Move:
    removed: frozenset[int]
    added: Summary
    promise: float
    """A guess at the gain in score. Above 0, the move is likely to be confirmed."""


def applied(summary: Summary, moves: Iterable[Move], slots: int | None) -> Summary:
    """The edited summary without its empty components, then padded to `slots` if that is given."""
    moves = list(moves)
    removed = frozenset().union(*(move.removed for move in moves))
    kept = np.array([k for k in active(summary.count) if k not in removed], dtype=np.intp)
    edited = concatenate([take(summary, kept), *(move.added for move in moves)])
    if slots is None or slots == len(edited.count):
        return edited
    empty = map_arrays(lambda a: np.zeros((slots - len(a), *a.shape[1:])), edited)
    return concatenate([edited, empty])


def applied_in_place(summary: Summary, split: Move, empty: int) -> Summary:
    """The split's first part keeps its slot, and the second takes an empty one."""
    order = np.arange(size := len(summary.count))
    order[[*split.removed, empty]] = size, size + 1
    return take(concatenate([summary, split.added]), order)


def coarsenings(state: State, rng: np.random.Generator) -> Iterator[Summary]:
    """The components joined by k-means into half as many, a quarter as many, and so on."""
    summary, size = state.summary, state.size
    while size := size // 2:
        labels = k_means(summary.mean.T, summary.count, size, rng)
        sets = ([take(summary, k) for k in np.flatnonzero(labels == j)] for j in np.unique(labels))
        yield stack([reduce(Summary.merged, parts) for parts in sets])


def compatible(moves: Iterable[Move]) -> list[Move]:
    """The promising moves, taken in order, that touch no component twice."""
    chosen: list[Move] = []
    for move in moves:
        if move.promise > 0 and all(move.removed.isdisjoint(other.removed) for other in chosen):
            chosen.append(move)
    return chosen


def splits(state: State, sample: Source, rng: np.random.Generator) -> list[Move]:
    """Ways to divide a component, judged on `sample`, the most promising first."""
    (z, weight), group = sample.part(slice(None)), sample.table.group
    log_rho, summary = state.posterior.log_rho(), state.summary
    labels = sample.logits(log_rho, slice(None)).argmax(0)
    found: list[list[Move]] = [[], []]
    for k in active(summary.count):
        if (own := labels == k).sum() < 2:
            continue
        rows, mass, part = z[:, own], weight[own], take(log_rho, [k])
        owners = None if group is None else group[own]
        if (gaps := gaps_in(rows)) is not None:
            residuals, law = part.residuals(rows, owners, gaps)
            assert law is not None
            rows = (part.centres(owners) + residuals + law.noise(rng, len(z), 1)[0])[0]
        mass = mass * (summary.count[k] / mass.sum())
        found[0] += _cuts(state, k, rows, mass, sample.blur, None)
        if part.group_centre is not None:  # The groups' shifts may hide a gap, or be one.
            shifts = part.group_centre[0]
            found[1] += _cuts(state, k, rows - shifts[owners].T, mass, sample.blur, shifts)
    return by_turns(*map(_ranked, found))


def _cuts(state: State, k: int, rows: Array, mass: Array, blur: Array, shifts: Array) -> list[Move]:
    """Splits of component k. `shifts` is what was taken from each group's rows."""
    roots = state.posterior.components.precision_root[k], state.prior.components.precision_root[0]
    cuts = best_cuts(rows - (rows @ mass / mass.sum())[:, None], mass, *roots, blur)
    if not cuts:
        return []
    halves = [summarise(rows, mass, np.stack([cut, ~cut]) * 1.0).blurred(blur) for cut in cuts]
    parts = stack(halves)
    whole = take(parts, np.s_[:, 0]).merged(take(parts, np.s_[:, 1]))
    promises = _worth(state, parts).sum(-1) - _worth(state, whole)
    if state.summary.group_count is not None:
        halves = [_spread_over(state.summary.group_count[k], each, shifts) for each in halves]
    return [Move(frozenset([int(k)]), *pair) for pair in zip(halves, promises, strict=True)]


def _spread_over(sizes: Array, halves: Summary, shifts: Array) -> Summary:
    """Guess that each group has the halves in the same proportions, and moves both alike."""
    shares = sizes / sizes.sum()
    shifts = np.zeros((len(sizes), halves.mean.shape[-1])) if shifts is None else shifts
    gaps = shifts - shares @ shifts
    return replace(
        halves,
        mean=halves.mean + shares @ shifts,
        scatter=halves.scatter + halves.count[:, None, None] * (gaps.T * shares @ gaps),
        group_count=halves.count[:, None] * shares,
        group_mean=halves.mean[:, None] + shifts,
    )


def births(state: State, rows: RowsWithPast) -> list[Move]:
    """Ways to part a component's new rows from its old ones."""
    log_rho = state.posterior.log_rho()
    old, new = rows.placed(log_rho)[0], rows.new.sweep(log_rho)[0]
    promise = _worth(state, old) + _worth(state, new) - _worth(state, state.summary)
    both = np.flatnonzero(np.minimum(old.count, new.count) >= HALF_A_ROW).tolist()
    return _ranked(
        Move(frozenset([k]), stack([take(old, k), take(new, k)]), promise[k]) for k in both
    )


def importance(state: State, source: Source) -> Callable[[Table], np.ndarray]:
    """How much to favour each row in a sample for `splits`: the badly explained, and the rare."""
    log_rho, columns = state.posterior.log_rho(), len(source.blur)
    rarity = state.basis.count.mean() / np.maximum(state.basis.count, 1)

    def of_few(rows: Table) -> np.ndarray:
        z = source.units.scaled(rows.values)
        white, _ = log_rho.whitened(z, rows.group, gaps_in(z) if rows.has_gaps else None)
        squares = squared_lengths(white)
        labels = best(log_rho.peak[:, None] - squares / 2)
        squares = squares[labels, np.arange(len(labels))]
        surprise = np.clip((squares - columns) / (2 * columns) ** 0.5, 0, _MOST_SURPRISE)
        return 1 + rarity[labels] + surprise**2

    def of_rows(rows: Table) -> np.ndarray:
        order = by_number_of_gaps(rows.values) if rows.has_gaps else None
        favours = np.empty(len(rows.values))
        for part in row_slices(len(favours), cells_by_row(log_rho.centre, rows.has_gaps)):
            index = part if order is None else order[part]
            favours[index] = of_few(rows.picked(index))
        return favours

    return of_rows


def removals(state: State) -> list[Move]:
    """Ways to lose a component: the best merges and the best deletes, by turns."""
    alive = active(state.summary.count)
    if len(alive) < 2:
        return []
    return by_turns(_merges(state, alive), _deletes(state.summary, alive))


def _merges(state: State, alive: np.ndarray) -> list[Move]:
    summary = state.summary
    pairs = alive[take(state.posterior.components, alive).neighbours(_NEIGHBOURS)]
    first, second = take(summary, pairs[0]), take(summary, pairs[1])
    joined, worth = first.merged(second), _worth(state, summary)
    # Joining loses the entropy of the choice between the two: at most about twice the smaller's.
    promise = _worth(state, joined) - worth[pairs].sum(0)
    promise -= 2 * np.minimum(first.entropy, second.entropy)
    added = (take(joined, np.s_[index : index + 1]) for index in range(len(promise)))
    return _ranked(map(Move, map(frozenset, pairs.T.tolist()), added, promise))


def _deletes(summary: Summary, alive: np.ndarray) -> list[Move]:
    """First those whose rows the others can take over most cheaply."""
    # Entropy per row is -E[ln r], which is large where others already share the rows.
    shared = summary.entropy[alive] / summary.count[alive]
    cost = -summary.count[alive] * np.log(np.clip(-np.expm1(-shared), 1e-9, 0.9))
    nothing = take(summary, np.s_[:0])
    return _ranked(Move(frozenset([int(k)]), nothing, -c) for k, c in zip(alive, cost, strict=True))


def _worth(state: State, summary: Summary) -> np.ndarray:
    """What each component adds to the score, roughly, whatever the others are."""
    alone = Moments(*(np.expand_dims(array, summary.count.ndim) for array in summary.moments))
    evidence = state.prior.components.log_evidence(alone)
    return evidence + gammaln(summary.count + 1) - np.log1p(state.basis.count.sum())


def _ranked(moves: Iterable[Move]) -> list[Move]:
    return sorted(moves, key=lambda move: -round(move.promise, 6))


def by_turns(*rankings: list[Move]) -> list[Move]:
    return [move for turn in itertools.zip_longest(*rankings) for move in turn if move]
