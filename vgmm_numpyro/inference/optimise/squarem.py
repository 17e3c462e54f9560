"""Extrapolation along a slow ascent (SQUAREM: Varadhan and Roland, 2008).

A row's hidden values, such as its gaps, only echo the posterior that filled them in. So where much
is hidden, each step moves little, and a small gain does not mean that the optimum is near.
"""

from dataclasses import replace

import numpy as np

from vgmm_numpyro.inference.optimise.problem import SETTLING_STEPS, Problem, State
from vgmm_numpyro.parts.summary import HALF_A_ROW, Summary
from vgmm_numpyro.support.arrays import Array
from vgmm_numpyro.support.values import changed, chosen, for_each_member, map_arrays

_SHORTEST, _LONGEST, _TRIES = 2.0, 1000.0, 4
_LEAST_GAIN = 1e-9


def extrapolated_step(problem: Problem, state: State) -> State:
    """One step, and then a longer one along the same path, if that scores higher."""
    ahead = problem.advanced(state)
    first, second, third = state.basis, ahead.basis, ahead.summary
    first, second, third = first.editable, second.editable, third.editable
    pace = map_arrays(np.subtract, second, first)
    bend = map_arrays(lambda c, b, a: c - 2 * b + a, third, second, first)
    length = np.minimum(_size(pace, ahead) / (_size(bend, ahead) + 1e-100), _LONGEST)
    length = 2 ** (np.floor(4 * np.log2(length + 1e-100)) / 4)  # So that rounding cannot steer it.

    def along(start: Array, pace: Array, bend: Array) -> Array:
        each = for_each_member(length, start)
        return start + 2 * each * pace + each**2 * bend

    for _ in range(_TRIES):
        if (length < _SHORTEST).all():
            break
        target, possible = _feasible(map_arrays(along, first, pace, bend), ahead)
        if possible.any():
            target = replace(chosen(possible, target, third), expansion=ahead.summary.expansion)
            prior = problem.adapted(ahead.prior, target, SETTLING_STEPS if problem.is_slow else 1)
            landed = problem.advanced(problem.assessed(prior, prior.updated(target), target))
            if (better := landed.score > ahead.score + _LEAST_GAIN).any():
                return chosen(better, landed, ahead)
        length = length / 4
    return ahead


def _size(change: Summary, state: State) -> Array:
    """The length of a change, in its own standard errors."""
    squares = state.posterior.components.squared_length(change, state.summary)
    return np.sqrt((squares + change.count**2 / (state.summary.count + 1)).sum(-1))


def _feasible(summary: Summary, state: State) -> tuple[Summary, Array]:
    """With what is all but empty emptied, and whether rows could have that summary."""
    (summary, possible), alive = mended(summary, state), summary.count >= HALF_A_ROW
    return map_arrays(lambda a: a * for_each_member(alive, a), summary), (possible | ~alive).all(-1)


def mended(summary: Summary, state: State) -> tuple[Summary, Array]:
    """An extrapolated summary, and for each component whether rows could have its statistics."""
    statistics, possible = state.posterior.components.feasible(summary)
    by_group = map_arrays(lambda count: np.maximum(count, 0), summary.group_count)
    return changed(summary, statistics=statistics, group_count=by_group), possible
