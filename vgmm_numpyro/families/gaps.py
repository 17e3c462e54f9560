"""The missing cells of a row, given its others, under each component's Gaussian."""

from __future__ import annotations

import math

import numpy as np
from jaxtyping import Bool, Float, Int

from vgmm_numpyro.arrays import Array, namespace
from vgmm_numpyro.families.linalg import diagonal, inverse_and_log_det, safe_cholesky
from vgmm_numpyro.values import value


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


@value
class Gaps:
    """U patterns of at most M gaps. Padding has variance 0."""

    columns: Int[Array, "U M"]
    covariance: Float[Array, "*batch K U M M"]
    log_volume: Float[Array, "*batch K U"]
    """What integrating the gaps out adds to the log density of the best fill."""

    @staticmethod
    def of(columns: Array, precision: Float[Array, "*batch K D D"], blur: Array = 0) -> Gaps:
        """`blur`, (U, M), is the rounding that the density was charged for, and a gap lacks."""
        xp, live = namespace(precision, columns), columns >= 0
        both = live[:, :, None] & live[:, None, :]
        block = precision[..., columns[:, :, None], columns[:, None, :]]
        block = xp.where(both, block, xp.eye(columns.shape[-1], dtype=block.dtype))
        covariance, log_det = inverse_and_log_det(block)
        each = xp.where(live, math.log(2 * math.pi) + diagonal(block) * blur, 0)
        return Gaps(columns, covariance * both, (each.sum(-1) - log_det) / 2)

    @staticmethod
    def of_rows(columns: Array, precision: Array, blur: Float[Array, " D"] | None) -> Gaps:
        """One pattern for each row. On NumPy, each distinct one is factorised once."""
        xp, distinct = namespace(precision, columns), columns
        place: Array = slice(None)
        if xp is np:
            keys = np.ascontiguousarray(columns).view(f"V{columns[0].nbytes}")[:, 0]
            _, firsts, place = np.unique(keys, return_index=True, return_inverse=True)
            distinct = columns[firsts]
        law = Gaps.of(distinct, precision, 0 if blur is None else xp.asarray(blur)[distinct])
        return Gaps(columns, law.covariance[..., place, :, :], law.log_volume[..., place])

    def picks(self, columns: int) -> Float[Array, "U M D"]:
        """For each gap, the row of the identity that picks its column."""
        return (self.columns[..., None] == np.arange(columns)).astype(self.covariance.dtype)

    def placed(self, cells: Float[Array, "*batch K U M"], columns: int) -> Array:
        """One number for each gap, as (K, D, U) rows that are zero elsewhere."""
        if (xp := namespace(cells)) is not np:
            return xp.einsum("...um,umd->...du", cells, self.picks(columns))
        rows = np.zeros(
            (*cells.shape[:-2], columns + 1, len(self.columns))
        )  # One more for padding.
        rows[..., self.columns, np.arange(len(self.columns))[:, None]] = cells
        return rows[..., :-1, :]

    def noise(self, rng: np.random.Generator, columns: int, draws: int) -> Array:
        """(draws, K, D, U) departures of the gaps from their means."""
        padding = np.eye(self.columns.shape[-1]) * (self.columns < 0)[..., None]
        root = safe_cholesky(self.covariance + padding)
        white = rng.standard_normal((draws, *root.shape[:-1], 1))
        return self.placed((root @ white)[..., 0], columns)
