"""Leaps along a slow ascent (SQUAREM: Varadhan and Roland, 2008).

A filled gap only echoes the posterior that filled it. So where much is missing, each step moves
little, and a small gain does not mean that the optimum is near.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from vgmm_numpyro.arrays import Array
from vgmm_numpyro.families.linalg import diagonal, outer
from vgmm_numpyro.inference.problem import Problem, State
from vgmm_numpyro.mixture.summary import HALF_A_ROW, Summary
from vgmm_numpyro.values import map_arrays

_SHORTEST, _LONGEST, _TRIES = 2.0, 1000.0, 4


def stride(problem: Problem, state: State, learn: bool = True) -> State:
    """One step. With gaps it always learns, and a leap and another step follow if they help."""
    if not problem.rows.source.table.has_gaps:
        return problem.advanced(state, learn)
    ahead = problem.advanced(state)
    first, second, third = state.basis, ahead.basis, ahead.summary
    pace = map_arrays(np.subtract, second, first)
    bend = map_arrays(lambda c, b, a: c - 2 * b + a, third, second, first)
    length = np.minimum(_size(pace, ahead) / (_size(bend, ahead) + 1e-100), _LONGEST)
    length = 2 ** (np.floor(4 * np.log2(length + 1e-100)) / 4)  # So that rounding cannot steer it.
    for _ in range(_TRIES):
        if (length < _SHORTEST).all():
            break
        target = map_arrays(
            lambda a, r, v, t=length: a + 2 * _like(t, a) * r + _like(t, a) ** 2 * v,
            first,
            pace,
            bend,
        )
        if (possible := _is_possible(target, problem.rows.source.diagonal)).any():
            target = _chosen(possible, _without_negative_cells(target), third)
            prior = problem.adapted(ahead.prior, target)
            landed = problem.advanced(problem.assessed(prior, prior.updated(target), target))
            if (better := landed.score > ahead.score + 1e-6).any():
                return _chosen(better, landed, ahead)
        length = length / 4
    return ahead


def _size(change: Summary, state: State) -> Array:
    """The length of a change, in its own standard errors."""
    summary, widths = state.summary, np.sqrt(diagonal(state.posterior.components.covariance))
    count = summary.count + 1
    squares = change.count**2 / count + summary.count * ((change.mean / widths) ** 2).sum(-1)
    squares += ((change.scatter / outer(widths)) ** 2).sum((-2, -1)) / (2 * count)
    if summary.group_count is not None:
        moved = ((change.group_mean / widths[..., None, :]) ** 2).sum(-1)
        squares += (summary.group_count * moved).sum(-1)
    return np.sqrt(squares.sum(-1))


def _is_possible(summary: Summary, diagonal_only: bool) -> Array:
    """Whether rows could have this summary. A component that is all but empty is emptied."""
    within = summary.scatter
    if summary.group_count is not None:
        gaps = summary.group_mean - summary.mean[..., None, :]
        within = within - (gaps * np.maximum(summary.group_count, 0)[..., None]).mT @ gaps
    variances = diagonal(within) if diagonal_only else np.linalg.eigvalsh(within)
    return ((variances.min(-1) > 0) | (summary.count < HALF_A_ROW)).all(-1)


def _without_negative_cells(summary: Summary) -> Summary:
    alive = summary.count >= HALF_A_ROW
    summary = map_arrays(lambda array: array * _like(alive, array), summary)
    if summary.group_count is None:
        return summary
    return replace(summary, group_count=np.maximum(summary.group_count, 0))


def _chosen(first_wins: Array, first: Array, second: Array) -> Array:
    return map_arrays(lambda a, b: np.where(_like(first_wins, a), a, b), first, second)


def _like(by_member: Array, array: Array) -> Array:
    return np.reshape(by_member, np.shape(by_member) + (1,) * (np.ndim(array) - np.ndim(by_member)))
