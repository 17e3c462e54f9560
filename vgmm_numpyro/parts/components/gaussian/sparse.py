"""Moments from only the rows that each component has a share in.

With many columns, a row seldom belongs to more than one or two components. Picking those out beats
a product with all K, but their number varies, which XLA cannot allow. So this runs on NumPy.
"""

import numpy as np

from vgmm_numpyro.data.table import Table
from vgmm_numpyro.parts.components.gaussian.expansion import ACCURACY
from vgmm_numpyro.support.arrays import Array
from vgmm_numpyro.support.linalg import stretched

_FEWEST_COLUMNS = 28
_NEGLIGIBLE = 1e-4  # of the dtype's accuracy


def most_shares(columns: int, dtype: str) -> float:
    """If rows have shares in more than this part of the components, the full product is quicker."""
    return np.dtype(dtype).itemsize / 8 / (2 + 80 / columns) if columns >= _FEWEST_COLUMNS else 0


def sums(table: Table, shares: Array, origin: Array) -> tuple[dict[str, Array], int]:
    """Of r [1, y] and r y y^T for y = x - origin_k, and how many of the (K, N) shares they took."""
    units, size, columns = table.units, len(shares), table.n_columns
    counted = np.greater(
        shares, _NEGLIGIBLE * ACCURACY[shares.dtype.name] * table.copies, order="C"
    )
    first, second = np.zeros((size, columns + 1)), np.zeros((size, columns, columns))
    offsets = np.subtract(table.values, units.centre, order="C")  # Read in order, into the cache.
    for k, centre in enumerate(np.broadcast_to(origin, (size, columns))):
        index = np.flatnonzero(counted[k])
        y, roots = offsets.take(index, axis=0), np.sqrt(shares[k, index], dtype=np.float64)
        if centre.any():
            y -= centre * units.spread
        y *= roots[:, None]
        first[k, 0], first[k, 1:], second[k] = roots @ roots, roots @ y / units.spread, y.T @ y
    second = stretched(second, 1 / units.spread)
    return {"first": first, "second": second}, int(counted.sum())
