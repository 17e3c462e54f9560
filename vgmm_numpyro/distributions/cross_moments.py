"""The moments of rows x, of values u that their means are linear in, and of the two together."""

from __future__ import annotations

from dataclasses import replace
from typing import Self

import numpy as np

from vgmm_numpyro.data.units import Rescaling
from vgmm_numpyro.distributions.moments import Moments
from vgmm_numpyro.support.arrays import Array, Float
from vgmm_numpyro.support.diagonal import Diagonal
from vgmm_numpyro.support.linalg import TINY, diagonal, outer
from vgmm_numpyro.support.values import extended, value


@value
class CrossMoments(Moments):
    """The fields of `Moments` are of x alone, so its scatter may be diagonal."""

    u_mean: Float[Array, "*batch K P"] = None
    u_scatter: Float[Array, "*batch K P P"] = None
    cross: Float[Array, "*batch K D P"] = None

    @staticmethod
    def parted(rows: Moments, columns: int) -> CrossMoments:
        """From the moments of [x, u], where x has so many columns."""
        if isinstance(rows, CrossMoments):
            return rows
        (x, u), mean, scatter = np.s_[:columns, columns:], rows.mean, rows.scatter
        of_u = {"u_mean": mean[..., u], "u_scatter": scatter[..., u, u]}
        return CrossMoments(
            rows.weight, mean[..., x], scatter[..., x, x], cross=scatter[..., x, u], **of_u
        )

    @staticmethod
    def from_products(uu: Array, uy: Array, yy: Array, origin: Array) -> CrossMoments:
        """From the sums of [1, u] [1, u]^T, [1, u] y^T and y^2, for y = x - origin_k."""
        first = np.concatenate([uu[..., 0, :1], uy[..., 0, :]], axis=-1)
        u_mean = uu[..., 0, 1:] / np.maximum(uu[..., 0, :1], TINY)
        return extended(
            Moments.from_sums(first, Diagonal(yy), origin),
            CrossMoments,
            u_mean=u_mean,
            u_scatter=uu[..., 1:, 1:] - outer(u_mean) * uu[..., :1, :1],
            cross=(uy[..., 1:, :] - u_mean[..., None] * uy[..., :1, :]).mT,
        )

    def products(self, origin: Array) -> tuple[Array, Array, Array]:
        """The inverse of `from_products`."""
        weight, y = self.weight[..., None], self.mean - origin
        u = np.concatenate([np.ones_like(weight), self.u_mean], axis=-1)
        uu, uy = outer(u) * weight[..., None], (u * weight)[..., None] * y[..., None, :]
        uu[..., 1:, 1:] += self.u_scatter
        uy[..., 1:, :] += self.cross.mT
        return uu, uy, diagonal(self.scatter) + weight * y * y

    def merged(self, other: Self) -> Self:
        both, apart = super().merged(other), other.u_mean - self.u_mean
        moved = apart * (other.weight / np.maximum(both.weight, TINY))[..., None]
        between = (self.weight[..., None] * moved)[..., None, :]
        return replace(
            both,
            u_mean=self.u_mean + moved,
            u_scatter=self.u_scatter + other.u_scatter + apart[..., None] * between,
            cross=self.cross + other.cross + (other.mean - self.mean)[..., None] * between,
        )

    def repeated(self, copies: float) -> Self:
        own = {"u_scatter": self.u_scatter * copies, "cross": self.cross * copies}
        return replace(super().repeated(copies), **own)

    def rescaled(self, change: Rescaling) -> Self:
        return replace(super().rescaled(change), cross=self.cross * change.factor[:, None])

    def transformed(self, matrix: Float[Array, "*batch K P P"], shift: Array) -> Self:
        """With matrix @ (u + shift) in place of u."""
        return replace(
            self,
            u_mean=np.matvec(matrix, self.u_mean + shift),
            u_scatter=matrix @ self.u_scatter @ matrix.mT,
            cross=self.cross @ matrix.mT,
        )
