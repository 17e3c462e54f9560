"""The missing cells of a row, given its others, under each component's Gaussian."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from vgmm_numpyro.support.arrays import Array, Float, Int, namespace
from vgmm_numpyro.support.diagonal import Diagonal
from vgmm_numpyro.support.linalg import (
    diagonal,
    inverse_and_log_det,
    one_hot,
    safe_cholesky,
    submatrix,
)
from vgmm_numpyro.support.values import take, value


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
        block, live = submatrix(precision, columns), columns >= 0
        xp, own = namespace(diagonal(block), columns), diagonal(block)
        if isinstance(block, Diagonal):
            covariance, log_det = Diagonal(live / own), (xp.log(own) * live).sum(-1)
        else:
            both = live[:, :, None] & live[:, None, :]
            block = xp.where(both, block, xp.eye(columns.shape[-1], dtype=own.dtype))
            covariance, log_det = inverse_and_log_det(block)
            covariance = covariance * both
        volume = live.sum(-1).astype(own.dtype) * math.log(2 * math.pi) - log_det
        return Gaps(columns, covariance, volume / 2, (own * (noise * live)).sum(-1) / 2)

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
        axis = law.refund.ndim - 1
        by_row = take(replace(law, columns=None), (*[slice(None)] * axis, place))
        return replace(by_row, columns=columns)

    def picks(self, columns: int) -> Float[Array, "U M D"]:
        """For each gap, the row of the identity that picks its column."""
        return one_hot(self.columns, columns).astype(self.refund.dtype)

    def placed(self, cells: Float[Array, "*batch K U M"], columns: int) -> Array:
        """One number for each gap, as (K, D, U) rows that are zero elsewhere."""
        if (xp := namespace(cells)) is not np:
            return xp.einsum("...um,umd->...du", cells, self.picks(columns))
        rows = np.zeros((*cells.shape[:-2], columns + 1, len(self.columns)))  # One for padding.
        rows[..., self.columns, np.arange(len(self.columns))[:, None]] = cells
        return rows[..., :-1, :]

    def departures(self, rng: np.random.Generator, columns: int, draws: int) -> Array:
        """(draws, K, D, U) departures of the gaps from their means."""
        root = safe_cholesky(self.covariance + Diagonal(1.0 * (self.columns < 0)))
        white = rng.standard_normal((draws, *root.shape[:-1], 1))
        return self.placed((root @ white)[..., 0], columns)
