"""Moments from only the rows that each component has a share in.

With many columns, a row seldom belongs to more than one or two components. Picking those out beats
a product with all K, but their number varies, which XLA cannot allow. So this runs on NumPy.
"""

from __future__ import annotations

import numpy as np
from jaxtyping import Float

from vgmm_numpyro.arrays import Array
from vgmm_numpyro.data.source import Source
from vgmm_numpyro.families.expansion import ACCURACY

FEWEST_COLUMNS = 28
_NEGLIGIBLE = 1e-4  # of the dtype's accuracy


def most_shares_by_row(components: int, columns: int, dtype: str) -> float:
    """With more than this on average, the full product is quicker."""
    if columns < FEWEST_COLUMNS:
        return 0
    return components * np.dtype(dtype).itemsize / 8 / (2 + 80 / columns)


def sparse_moments(
    source: Source, rows: Array, shares: Float[Array, "K N"], origin: Array
) -> tuple[Float[Array, "K D+1 D+1"], int]:
    """The sums of r y y^T for y = [1, x - origin_k], and how many shares they took."""
    table, units = source.table.picked(slice(rows.start, rows.stop)), source.units
    least = (
        _NEGLIGIBLE * ACCURACY[shares.dtype.name] * (1 if table.weights is None else table.weights)
    )
    origins = np.broadcast_to(origin, (len(shares), len(units.centre)))
    moments, taken = np.zeros((len(shares), *[len(units.centre) + 1] * 2)), 0
    offsets = np.subtract(table.values, units.centre, order="C")  # Read in order, into the cache.
    counted = np.greater(shares, least, order="C")
    for own, wanted, centre, sums in zip(shares, counted, origins, moments, strict=True):
        index = np.flatnonzero(wanted)
        y, roots = offsets.take(index, axis=0), np.sqrt(own[index], dtype=np.float64)
        if centre.any():
            y -= centre * units.spread
        y *= roots[:, None]
        sums[0, 0], sums[1:, 1:] = roots @ roots, y.T @ y
        sums[0, 1:] = sums[1:, 0] = roots @ y
        taken += len(index)
    lifted = np.r_[1, 1 / units.spread]
    moments *= lifted * lifted[:, None]
    return moments, taken
