"""Ties in one column. A tied value is no more precise than the stretch that its rows would fill."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from vgmm_numpyro.data.sampling import gather_sample
from vgmm_numpyro.data.scaling import SAMPLE_ROWS
from vgmm_numpyro.data.table import Table, rounding_noise
from vgmm_numpyro.support.arrays import Array, Float, Int

_FEWEST_LEVELS = 10  # A column with fewer distinct values may hold categories.
_PILES_TO_A_GRID = 3
_FEWEST_TIES = 2.5
_APART = 0.75  # of its room. A pile with a wider gap is a cluster of its own.
_VALLEY = 3  # times as sparse as on both its sides
_LEVELS_TO_SHOW_A_VALLEY = 100
_LEAST_SHARE = 0.02


class _Column(NamedTuple):
    levels: Float[Array, " L"]
    """Its distinct values, in order."""
    masses: Float[Array, " L"]
    level: Int[Array, " N"]
    group: Int[Array, " N"]


def gather_resolution(table: Table, steps: Float[Array, " D"]) -> Float[Array, " D"]:
    """The rounding steps, widened where a column is tied all along at a coarser one."""
    sample = _gather_evidence(table)
    return np.maximum(steps, _in_tied_columns(_resolution, sample))


def gather_blurred(table: Table) -> Table | None:
    """With enough noise to hide each column's piles, such as a floor or many zeros, if it has any.

    Copies of one whole row are no such pile. They may have a component.
    """
    sample = _gather_evidence(table)
    _, row = np.unique(row_keys(sample.values), return_inverse=True)
    copies = np.bincount(row, sample.copies)
    weights = sample.copies * np.minimum(np.quantile(copies, 0.9) / copies, 1)[row]
    rooms = _in_tied_columns(_widest_room, replace(sample, weights=weights))
    noise = rounding_noise(rooms / table.units.spread)
    return (
        replace(table, noise=np.maximum(noise, table.noise)) if any(noise > table.noise) else None
    )


def ties_by_column(values: Float[Array, "N D"]) -> Array:
    """How many of each column's values repeat an earlier one."""
    return (np.diff(np.sort(values, axis=0), axis=0) == 0).sum(0)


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


def _in_tied_columns(width: Callable[[_Column], float], sample: Table) -> Float[Array, " D"]:
    """The others get 0."""
    widths, heavy = np.zeros(sample.n_columns), sample.copies.max() >= _FEWEST_TIES
    for j in np.flatnonzero((ties_by_column(sample.values) > 0) | heavy):
        known = ~np.isnan(sample.values[:, j])
        levels, level = np.unique(sample.values[known, j], return_inverse=True)
        masses = np.bincount(level, sample.copies[known])
        if len(levels) > 1 and masses.max() >= _FEWEST_TIES:
            group = None if sample.group is None else sample.group[known]
            widths[j] = width(_Column(levels, masses, level, group))
    return widths


def _resolution(column: _Column) -> float:
    levels, masses, level, group = column
    if group is not None and _is_constant_within(group, level):
        # Where weights vary by group, sorting the groups costs nothing, so all of it must go.
        return 2 * float(np.ptp(levels))
    if np.quantile(masses, 0.1) >= _FEWEST_TIES and grid_cells(levels, levels) is None:
        # Each value is a whole batch's, as a site's altitude is. Together they fill this much.
        return len(levels) * float(np.median(np.diff(levels)))
    _, rooms, gaps = _piles(levels, masses)
    amid = (gaps < rooms).all(0)
    return float(np.sort(np.r_[rooms[amid], [0] * _PILES_TO_A_GRID])[-_PILES_TO_A_GRID])


def _widest_room(column: _Column) -> float:
    levels, masses, *_ = column
    piles, rooms, gaps = _piles(levels, masses)
    widest = 0.0
    for n in np.flatnonzero(masses[piles] >= _LEAST_SHARE * masses.sum()):
        side = np.s_[piles[n] - 1 :: -1] if gaps[0, n] < gaps[1, n] else np.s_[piles[n] + 1 :]
        room = min(rooms[n], _to_first_valley(levels[side], masses[side]))
        widest = max(widest, room * (gaps[:, n].min() < _APART * room))
    return widest


def _to_first_valley(levels: Array, masses: Array) -> float:
    """How far these values run before they thin out and then gather again, by their deciles."""
    if len(levels) < _LEVELS_TO_SHOW_A_VALLEY:
        return np.inf
    deciles = np.interp(np.linspace(0, masses.sum(), 11), masses.cumsum(), abs(levels - levels[0]))
    widths = np.diff(deciles)
    rim = np.maximum(np.minimum.accumulate(widths), np.minimum.accumulate(widths[::-1])[::-1])
    valleys = np.flatnonzero(widths > _VALLEY * rim)
    return float(deciles[valleys[0]]) if len(valleys) else np.inf


def _is_constant_within(group: Array, level: Array) -> bool:
    groups, pairs = len(np.unique(group)), group.astype(np.int64) * len(level) + level
    return len(group) >= 2 * groups and len(np.unique(pairs)) == groups


def _piles(levels: Array, masses: Array) -> tuple[Array, Array, Array]:
    """The values that are far commoner than the next, their rooms, and the gaps to each side.

    A pile's room is the stretch that holds as many of the rows beside it, on the side where that is
    shortest. The gap is not part of it.
    """
    beside = np.maximum(np.r_[0, masses[:-1]], np.r_[masses[1:], 0])
    piles = np.flatnonzero(masses > 2 * beside + 3 * np.sqrt(masses))
    totals, last = np.append(0, masses.cumsum()), len(levels) - 1
    below = (np.searchsorted(totals, totals[piles] - masses[piles], "right") - 1).clip(0)
    above = (np.searchsorted(totals, totals[piles + 1] + masses[piles]) - 1).clip(None, last)
    before, after = (piles - 1).clip(0), (piles + 1).clip(None, last)
    rooms = np.abs(levels[[before, after]] - levels[[below, above]])
    gaps = np.abs(levels[[before, after]] - levels[piles])
    return piles, np.where(gaps > 0, rooms, np.inf).min(0), np.where(gaps > 0, gaps, np.inf)
