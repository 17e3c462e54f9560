"""Split, merge and delete moves. Each edits a summary to propose, and a pass must confirm it."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from vgmm_numpyro.data.source import Source
from vgmm_numpyro.data.table import row_slices
from vgmm_numpyro.inference.cuts import best_cuts
from vgmm_numpyro.inference.problem import State
from vgmm_numpyro.inference.starts import summarise
from vgmm_numpyro.mixture.summary import Summary, active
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


def compatible(moves: Iterable[Move]) -> list[Move]:
    """The promising moves, taken in order, that touch no component twice."""
    chosen: list[Move] = []
    for move in moves:
        if move.promise > 0 and all(move.removed.isdisjoint(other.removed) for other in chosen):
            chosen.append(move)
    return chosen


def splits(state: State, sample: Source) -> list[Move]:
    """Ways to divide a component, judged on `sample`, the most promising first."""
    z, weight = sample.part(slice(None))
    posterior, summary = state.posterior.components, state.summary
    labels = state.posterior.log_rho().blurred(sample.blur)(z).argmax(0)
    owners, halves = [], []
    for k in active(summary.count):
        rows, mass = z[:, labels == k], weight[labels == k]
        if len(mass) < 2:
            continue
        mass = mass * (summary.count[k] / mass.sum())
        roots = posterior.precision_root[k], state.prior.precision_root[0]
        offsets = rows - (rows @ mass / mass.sum())[:, None]
        for cut in best_cuts(offsets, mass, *roots, sample.blur):
            owners.append(int(k))
            halves.append(summarise(rows, mass, np.stack([cut, ~cut]) * 1.0).blurred(sample.blur))
    if not owners:
        return []
    parts = stack(halves)
    whole = take(parts, np.s_[:, 0]).merged(take(parts, np.s_[:, 1]))
    promise = _worth(state, parts).sum(-1) - _worth(state, whole)
    return _ranked(map(Move, (frozenset([k]) for k in owners), halves, promise))


def importance(state: State, source: Source) -> np.ndarray:
    """How much to favour each row in a sample for `splits`: the badly explained, and the rare."""
    log_rho, columns, parts = state.posterior.log_rho(), len(source.blur), []
    rarity = state.counts.mean() / np.maximum(state.counts, 1)
    for index in row_slices(len(source.table.values), state.summary.mean.size):
        logits = log_rho(source.part(index)[0])
        labels = logits.argmax(0)
        squares = 2 * (log_rho.peak[labels] - logits.max(0))
        surprise = np.clip((squares - columns) / (2 * columns) ** 0.5, 0, _MOST_SURPRISE)
        parts.append(1 + rarity[labels] + surprise**2)
    return np.concatenate(parts)


def removals(state: State) -> list[Move]:
    """Ways to lose a component: the best merges and the best deletes, by turns."""
    alive = active(state.summary.count)
    if len(alive) < 2:
        return []
    turns = itertools.zip_longest(_merges(state, alive), _deletes(state.summary, alive))
    return [move for turn in turns for move in turn if move]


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
    alone = map_arrays(lambda array: np.expand_dims(array, summary.count.ndim), summary)
    evidence = state.prior.log_evidence(alone.count, alone.mean, alone.scatter)
    return evidence + gammaln(summary.count + 1) - np.log1p(state.counts.sum())


def _ranked(moves: Iterable[Move]) -> list[Move]:
    return sorted(moves, key=lambda move: -round(move.promise, 6))
