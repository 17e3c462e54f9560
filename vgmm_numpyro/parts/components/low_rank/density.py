"""The expected log density of low-rank components, and its sums over the rows.

Given its component, a row's factors and gaps have a Gaussian posterior, so they are integrated out.
"""

from __future__ import annotations

import numpy as np

from vgmm_numpyro.data.gaps import gap_mask
from vgmm_numpyro.data.table import Rows, Table
from vgmm_numpyro.distributions.cross_moments import CrossMoments
from vgmm_numpyro.distributions.factor_normal import FactorNormal, Factors, product
from vgmm_numpyro.errors import InputError
from vgmm_numpyro.parts.block import Block
from vgmm_numpyro.parts.interfaces import Collect, Density, Kernel
from vgmm_numpyro.parts.summary import Summary
from vgmm_numpyro.support import linalg
from vgmm_numpyro.support.arrays import Array, Float
from vgmm_numpyro.support.values import value


@value
class LowRankDensity(FactorNormal, Density):
    def __call__(self, rows: Rows) -> Float[Array, "*batch K N"]:
        return self.factors_of(rows).log_density

    def total(self, summary: Summary) -> Float[Array, "*batch K J"]:
        return as_vector(*self.coefficients(0)) @ as_vector(*summary.statistics.products(0)).T

    def kernel(self, table: Table, dtype: str, compiled: bool) -> tuple[Kernel, Array]:
        noise = np.zeros(table.n_columns) if table.noise is None else table.noise
        return LowRankKernel(self, noise), None

    def with_misfit(self, rows: Rows) -> tuple[Float[Array, "K N"], Float[Array, "K N"]]:
        (density, _, root), columns = self.factors_of(rows), len(rows.x)
        squares = 2 * (self.peak[:, None] - density) + linalg.log_det(root)
        return density, (squares - columns) / (2 * columns) ** 0.5

    def shifted(self, offset: Array, group: Array) -> Density:
        raise InputError("the guide of low-rank components cannot shift each row's means")


def as_vector(uu: Array, uy: Array, yy: Array) -> Array:
    """`CrossMoments.products`, or their coefficients, along one axis."""
    return np.concatenate([linalg.all_entries(uu), linalg.all_entries(uy), yy], axis=-1)


@value
class LowRankKernel(Kernel):
    normal: FactorNormal
    noise: Float[Array, " D"]
    """Of the rounding."""

    def __call__(self, block: Block, by_run: Array) -> tuple[Array, Collect]:
        x, gaps = block.rows[1:], None
        if block.gaps is not None:
            gaps = block.for_each_row(gap_mask(block.gaps, len(x)).T).astype(x.dtype)
        y = self.normal.offsets(x, gaps)
        squares = y * y
        factors = self.normal.factors(y, squares, gaps, self.noise)

        def collect(shares: Array, sparse: bool) -> tuple[dict[str, Array], Array]:
            weighted = factors.mean * shares[..., None, :]
            covariance = factors.covariance_with_ones()
            by_row = shares if gaps is not None else shares.sum(-1, keepdims=True)
            sums = {
                "uu": weighted @ factors.mean.mT + (by_row[..., None, None] * covariance).sum(-3),
                "uy": product(weighted, y.mT),
                "yy": product(shares[..., None, :], squares.mT)[..., 0, :],
            }
            if gaps is not None:
                uy, yy = self._sums_of_gaps(factors, shares, gaps)
                sums |= {"uy": sums["uy"] + uy, "yy": sums["yy"] + yy}
            return sums, None

        return factors.log_density, collect

    def _sums_of_gaps(self, factors: Factors, shares: Array, gaps: Array) -> tuple[Array, Array]:
        """A gap is its column's line through the factors, plus that column's noise."""
        second = linalg.outer(factors.mean.mT) + factors.covariance_with_ones()
        second = np.moveaxis(second * shares[..., None, None], -3, -1)
        by_column = linalg.stacked_product(second, gaps.T)
        design = self.normal.design(self.normal.origin)
        uy = (by_column * design[..., None, :, :]).sum(-2)
        # Every cell gets its rounding noise afterwards, and a gap was never rounded.
        own = by_column[..., 0, 0, :] * (1 / self.normal.precision - self.noise)
        return uy, (uy * design).sum(-2) + own

    def statistics(self, sums: dict[str, Array], by_group: Array, table: Table) -> CrossMoments:
        origin = 0 if self.normal.origin is None else self.normal.origin
        rows = CrossMoments.from_products(sums["uu"], sums["uy"], sums["yy"], origin)
        return rows.with_noise(self.noise)
