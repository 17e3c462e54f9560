"""Ties in one column. A tied value is no more precise than the stretch that its rows would fill."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from vgmm_numpyro.data.sampling import gather_sample
from vgmm_numpyro.data.scaling import SAMPLE_ROWS
from vgmm_numpyro.data.table import Table, rounding_noise
from vgmm_numpyro.support.arrays import Array, Float

_FEWEST_LEVELS = 10  # A column with fewer distinct values may hold categories.
_PILES_TO_A_GRID = 3
_FEWEST_TIES = 2.5
_LEAST_SHARE = 0.02


def gather_resolution(table: Table, steps: Float[Array, " D"]) -> Float[Array, " D"]:
    """The rounding steps, widened where a column is tied all along at a coarser one."""
    sample = _gather_evidence(table)
    each = (_resolution(column, sample.copies, sample.group) for column in sample.values.T)
    return np.maximum(steps, list(each))


def gather_blurred(table: Table) -> Table | None:
    """With enough noise to hide each column's piles, such as a floor or many zeros, if it has any.

    Copies of one whole row are no such pile. They may have a component.
    """
    sample = _gather_evidence(table)
    _, row = np.unique(row_keys(sample.values), return_inverse=True)
    copies = np.bincount(row, sample.copies)
    weights = sample.copies * np.minimum(np.quantile(copies, 0.9) / copies, 1)[row]
    rooms = np.array([_widest_room(*_levels(column, weights)) for column in sample.values.T])
    noise = rounding_noise(rooms / table.units.spread)
    return (
        replace(table, noise=np.maximum(noise, table.noise)) if any(noise > table.noise) else None
    )


def row_keys(values: Float[Array, "N D"]) -> Array:
    """One item for each row, equal for equal rows. Gaps equal each other, and -0.0 equals 0.0."""
    whole = np.ascontiguousarray(np.where(np.isnan(values), np.inf, values + 0.0))
    return whole.view(f"V{whole.itemsize * whole.shape[1]}")[:, 0]


def grid_cells(levels: Float[Array, " L"], values: Array) -> Array:
    """Where `values` lie on the grid that these sorted levels show, or None if they show none."""
    gaps = np.diff(levels)
    if len(levels) < 3:
        return np.unique(values, return_inverse=True)[1]
    if len(levels) < _FEWEST_LEVELS or np.median(np.abs(np.diff(np.log(gaps)))) < 0.35:
        # Even spacing, though it may be in logarithms or the like. Beyond the ends, it goes on.
        far = np.ptp(values) / gaps[[0, -1]] + 1
        places = np.r_[-far[0], np.arange(len(levels)), len(gaps) + far[1]]
        ends = levels[[0, -1]] + far * gaps[[0, -1]] * [-1, 1]
        return np.interp(values, np.r_[ends[0], levels, ends[1]], places)
    steps = gaps / (step := np.sort(gaps)[len(gaps) // 10])
    misses = np.abs(steps - steps.round())[steps < 6]
    return (values - levels[0]) / step if len(misses) > 5 and np.mean(misses < 0.1) > 0.8 else None


def _gather_evidence(table: Table) -> Table:
    """A sample in which a row counts once, however many it stands for."""
    sample = gather_sample(table, SAMPLE_ROWS, np.random.default_rng(0))
    weights = sample.copies * min(1, SAMPLE_ROWS / sample.count)
    return replace(sample, values=np.asarray(sample.values, np.float64), weights=weights)


def _levels(column: Array, weights: Array) -> tuple[Array, Array]:
    """The distinct values, and the weight of each."""
    known = ~np.isnan(column)
    levels, level = np.unique(column[known], return_inverse=True)
    return levels, np.bincount(level, weights[known])


def _resolution(column: Array, weights: Array, group: Array) -> float:
    levels, masses = _levels(column, weights)
    if len(levels) < 2 or masses.max() < _FEWEST_TIES:
        return 0.0
    if group is not None and _is_constant_within(group, column):
        # Where weights vary by group, sorting the groups costs nothing, so all of it must go.
        return 2 * float(np.ptp(levels))
    if np.quantile(masses, 0.1) >= _FEWEST_TIES and grid_cells(levels, levels) is None:
        # Each value is a whole batch's, as a site's altitude is. Together they fill this much.
        return len(levels) * float(np.median(np.diff(levels)))
    _, rooms, amid = _piles(levels, masses)
    return float(np.sort(np.r_[rooms[amid], [0] * _PILES_TO_A_GRID])[-_PILES_TO_A_GRID])


def _widest_room(levels: Array, masses: Array) -> float:
    if len(levels) < 2 or masses.max() < _FEWEST_TIES:
        return 0.0
    piles, rooms, _ = _piles(levels, masses)
    return float(rooms[masses[piles] >= _LEAST_SHARE * masses.sum()].max(initial=0))


def _is_constant_within(group: Array, column: Array) -> bool:
    pairs = np.column_stack([group, column])[~np.isnan(column)]
    groups = len(np.unique(pairs[:, 0]))
    return len(pairs) >= 2 * groups and len(np.unique(row_keys(pairs))) == groups


def _piles(levels: Array, masses: Array) -> tuple[Array, Array, Array]:
    """The values that are far commoner than the next, their rooms, and which lie amid others.

    A pile's room is the stretch that holds as many of the rows beside it, on the side where that is
    shortest. An empty stretch next to the pile is not part of it.
    """
    beside = np.maximum(np.r_[0, masses[:-1]], np.r_[masses[1:], 0])
    piles = np.flatnonzero(masses > 2 * beside + 3 * np.sqrt(masses))
    totals, last = np.append(0, masses.cumsum()), len(levels) - 1
    below = (np.searchsorted(totals, totals[piles] - masses[piles], "right") - 1).clip(0)
    above = (np.searchsorted(totals, totals[piles + 1] + masses[piles]) - 1).clip(None, last)
    before, after = (piles - 1).clip(0), (piles + 1).clip(None, last)
    rooms = np.abs(levels[[before, after]] - levels[[below, above]])
    empty = np.abs(levels[[before, after]] - levels[piles])
    room = np.where(empty > 0, rooms, np.inf).min(0)
    return piles, room, ((empty > 0) & (empty < room)).all(0)
