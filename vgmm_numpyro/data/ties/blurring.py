"""Noise that hides a lone pile, such as a floor or many zeros, from the search."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from vgmm_numpyro.data.table import Table, rounding_noise
from vgmm_numpyro.data.ties.columns import Column, columns_with_piles, gather_evidence, tied_columns
from vgmm_numpyro.data.ties.grids import row_keys
from vgmm_numpyro.support.arrays import Array

_LEAST_SHARE = 0.02
_APART = 0.75  # of its room. A pile with a wider gap is a cluster of its own.
_VALLEY = 3  # times as sparse as on both its sides
_LEVELS_TO_SHOW_A_VALLEY = 100


def gather_blurred(table: Table) -> Table | None:
    """The rows with each column's piles hidden, or None if there are none."""
    sample, rooms = gather_evidence(table), np.zeros(table.n_columns)
    # Copies of one whole row may have a component, so they count as no more than is usual.
    _, row = np.unique(row_keys(sample.values), return_inverse=True)
    copies = np.bincount(row, sample.copies)
    weights = sample.copies * np.minimum(np.quantile(copies, 0.9) / copies, 1)[row]
    sample = replace(sample, weights=weights)
    if not len(piled := columns_with_piles(sample, _LEAST_SHARE)):
        return None
    for j, column in tied_columns(replace(sample, values=sample.values[:, piled])):
        rooms[piled[j]] = _widest_room(column)
    noise = np.maximum(rounding_noise(rooms / table.units.spread), table.noise)
    return replace(table, noise=noise) if (noise > table.noise).any() else None


def _widest_room(column: Column) -> float:
    """A room ends at the first valley, so that the blur hides no cluster beyond it."""
    piles, widest = column.piles(), 0.0
    for place, room, (below, above) in zip(piles.places, piles.rooms, piles.gaps.T, strict=True):
        if column.masses[place] >= _LEAST_SHARE * column.masses.sum():
            side = np.s_[place - 1 :: -1] if below < above else np.s_[place + 1 :]
            room = min(room, _to_first_valley(column.levels[side], column.masses[side]))
            widest = max(widest, room) if min(below, above) < _APART * room else widest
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
