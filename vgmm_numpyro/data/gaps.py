"""Which cells of each row are missing."""

from __future__ import annotations

import numpy as np

from vgmm_numpyro.support.arrays import Array, Bool, Float, Int, namespace


def gap_columns(missing: Bool[Array, "U D"], width: int | None = None) -> Int[Array, "U M"]:
    """Each row's missing columns, padded with -1 to `width`, or to the most that a row has."""
    xp = namespace(missing)
    width = int(missing.sum(-1).max()) if width is None else width
    columns = xp.argsort(~missing, axis=-1, stable=True)[:, :width]
    return xp.where(xp.take_along_axis(missing, columns, axis=-1), columns, -1)


def by_number_of_gaps(values: Float[Array, "N D"]) -> Int[Array, " N"]:
    """An order of the rows in which neighbours need little padding."""
    return np.isnan(values).sum(1, dtype=np.int16).argsort(kind="stable")


def gaps_in(x: Float[Array, "D N"]) -> Int[Array, "N M"] | None:
    """`gap_columns` of NumPy rows, or None if they are complete."""
    missing = np.isnan(x)
    return gap_columns(missing.T) if missing.any() else None


def gap_mask(gaps: Int[Array, "U M"], columns: int) -> Bool[Array, "U D"]:
    """The inverse of `gap_columns`, on NumPy."""
    mask = np.zeros((len(gaps), columns + 1), bool)  # The padding marks the last.
    np.put_along_axis(mask, gaps, True, axis=1)
    return mask[:, :-1]
