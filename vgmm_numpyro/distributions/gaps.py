"""The missing cells of a row, given its others, under each component's Gaussian."""

from __future__ import annotations

import math

import numpy as np

from vgmm_numpyro.support.arrays import Array, Float, Int, namespace
from vgmm_numpyro.support.diagonal import dense
from vgmm_numpyro.support.linalg import (
    diagonal,
    inverse_and_log_det,
    one_hot,
    safe_cholesky,
    submatrix,
)
from vgmm_numpyro.support.values import value


@value
class Gaps:
    """U patterns of at most M gaps. Padding has variance 0."""

    columns: Int[Array, "U M"]
    covariance: Float[Array, "*batch K U M M"]
    log_volume: Float[Array, "*batch K U"]
    """What integrating the gaps out adds to the log density of the best fill."""
    refund: Float[Array, "*batch K U"]
    """The density is charged for each cell's rounding, and a gap was never rounded."""

    @staticmethod
    def of(columns: Array, precision: Float[Array, "*batch K D D"], noise: Array = 0) -> Gaps:
        """`noise`, (U, M), is the rounding variance of each gap's column."""
        block, live = dense(submatrix(precision, columns)), columns >= 0
        xp, both = namespace(block, columns), live[:, :, None] & live[:, None, :]
        block = xp.where(both, block, xp.eye(columns.shape[-1], dtype=block.dtype))
        covariance, log_det = inverse_and_log_det(block)
        volume = live.sum(-1).astype(block.dtype) * math.log(2 * math.pi) - log_det
        refund = (diagonal(block) * (noise * live)).sum(-1)
        return Gaps(columns, covariance * both, volume / 2, refund / 2)

    @staticmethod
    def of_rows(columns: Array, precision: Array, noise: Float[Array, " D"] | None) -> Gaps:
        """One pattern for each row. On NumPy, each distinct one is factorised once."""
        xp, distinct = namespace(diagonal(precision), columns), columns
        place: Array = slice(None)
        if xp is np:
            keys = np.ascontiguousarray(columns).view(f"V{columns[0].nbytes}")[:, 0]
            _, firsts, place = np.unique(keys, return_index=True, return_inverse=True)
            distinct = columns[firsts]
        law = Gaps.of(distinct, precision, 0 if noise is None else xp.asarray(noise)[distinct])
        by_row = law.covariance[..., place, :, :], law.log_volume[..., place]
        return Gaps(columns, *by_row, law.refund[..., place])

    def picks(self, columns: int) -> Float[Array, "U M D"]:
        """For each gap, the row of the identity that picks its column."""
        return one_hot(self.columns, columns).astype(self.covariance.dtype)

    def placed(self, cells: Float[Array, "*batch K U M"], columns: int) -> Array:
        """One number for each gap, as (K, D, U) rows that are zero elsewhere."""
        if (xp := namespace(cells)) is not np:
            return xp.einsum("...um,umd->...du", cells, self.picks(columns))
        rows = np.zeros((*cells.shape[:-2], columns + 1, len(self.columns)))  # One for padding.
        rows[..., self.columns, np.arange(len(self.columns))[:, None]] = cells
        return rows[..., :-1, :]

    def departures(self, rng: np.random.Generator, columns: int, draws: int) -> Array:
        """(draws, K, D, U) departures of the gaps from their means."""
        padding = np.eye(self.columns.shape[-1]) * (self.columns < 0)[..., None]
        root = safe_cholesky(self.covariance + padding)
        white = rng.standard_normal((draws, *root.shape[:-1], 1))
        return self.placed((root @ white)[..., 0], columns)
