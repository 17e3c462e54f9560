"""How often rows are repeated, beyond what their rounding explains."""

from __future__ import annotations

from functools import reduce

import numpy as np

from vgmm_numpyro.data.sampling import gather_sample
from vgmm_numpyro.data.table import Table
from vgmm_numpyro.data.units import Units
from vgmm_numpyro.support.threads import in_threads

_SAMPLE_ROWS = 2048
_FEWEST_ROWS = 10
_HASH_BITS = 17


def gather_replication(table: Table) -> tuple[float, int]:
    """The typical number of copies of a row, and how many distinct rows that was judged on."""
    units = table.units
    sample = gather_sample(table, _SAMPLE_ROWS, np.random.default_rng(0)).values
    sample = sample[~np.isnan(sample).any(1)]  # Rows with few values match by chance.
    if not len(sample):
        return 1.0, 1
    keys, first = np.unique(_keys(sample, units), return_index=True)

    def tally(rows: slice) -> np.ndarray:
        found = _keys(table.values[rows], units)
        # A small hash table turns most rows away before the search, which is far slower.
        hits = np.flatnonzero(marked[_hashed(found)])
        place = np.searchsorted(keys[:-1], found[hits])
        weights = 1.0 if table.weights is None else table.weights[rows][hits]
        return np.bincount(place, (keys[place] == found[hits]) * weights, len(keys))

    marked = np.zeros(2**_HASH_BITS, bool)
    marked[_hashed(keys)] = True
    own = reduce(np.add, in_threads(tally, table.slices()))
    copies = table.processes.gather_sum(own)
    if np.mean(copies > 1) < 0.1:
        return 1.0, len(keys)

    from scipy.spatial import KDTree  # Slow to import, and seldom needed.

    # Rounding piles rows onto neighbouring cells. Copies of an isolated row have another cause.
    cells = (sample[first] - units.centre) / units.step
    gaps, _ = KDTree(cells).query(cells, k=[2], p=np.inf, distance_upper_bound=1.5 + 1e-6)
    copies = copies[np.isinf(gaps[:, 0])]
    if len(copies) < _FEWEST_ROWS:
        return 1.0, len(keys)
    return max(float(np.minimum(copies, np.quantile(copies, 0.9)).mean()), 1.0), len(keys)


def _keys(x: np.ndarray, units: Units) -> np.ndarray:
    """One number for each row, exactly equal for equal rows, which BLAS does not promise."""
    z = units.scaled(x)
    return (z * np.random.default_rng(0).uniform(1, 2, (len(z), 1))).sum(0)


def _hashed(keys: np.ndarray) -> np.ndarray:
    return (
        keys.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64 - _HASH_BITS)
    ).view(np.int64)
