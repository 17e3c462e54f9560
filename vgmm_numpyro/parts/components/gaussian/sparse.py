"""Moments from only the rows that each component has a share in.

With many columns, a row seldom belongs to more than one or two components. Picking those out beats
a product with all K, but their number varies, which XLA cannot allow. So this runs on NumPy.
"""

import numpy as np

from vgmm_numpyro.distributions.moments import centred_sums
from vgmm_numpyro.parts.components.gaussian.expansion import ACCURACY
from vgmm_numpyro.support.arrays import Array, Float

_FEWEST_COLUMNS = 28
_NEGLIGIBLE = 0.1  # of the dtype's accuracy
_NEGLIGIBLE_IF_ROUGH = 1e-6


def most_shares(columns: int, dtype: str) -> float:
    """If rows have shares in more than this part of the components, the full product is quicker."""
    return np.dtype(dtype).itemsize / 8 / (2 + 40 / columns) if columns >= _FEWEST_COLUMNS else 0


def sums(rows: Float[Array, "N D"], shares: Array, origin: Array, rough: bool) -> dict[str, Array]:
    """Of r [1, y] and r y y^T for y = x - origin_k, from (*batch, K, N) shares."""
    least = max(_NEGLIGIBLE * ACCURACY[shares.dtype.name], _NEGLIGIBLE_IF_ROUGH * rough)
    floor = least * shares.sum(-2, keepdims=True)
    counted = np.greater(shares, floor, order="C")
    first, second = centred_sums(rows, shares, counted, origin)
    return {"first": first, "second": second, "taken": counted.sum()}
