"""The expected log density of Gaussian components."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from vgmm_numpyro.data.table import Rows, Table
from vgmm_numpyro.distributions.moments import Moments
from vgmm_numpyro.distributions.quadratic import Quadratic
from vgmm_numpyro.parts.components.gaussian import expansion
from vgmm_numpyro.parts.components.gaussian.kernels import GaussianKernel, choose_kernel
from vgmm_numpyro.parts.interfaces import Density
from vgmm_numpyro.parts.summary import Summary
from vgmm_numpyro.support.arrays import Array, Float, namespace
from vgmm_numpyro.support.linalg import all_entries, diagonal, log_det
from vgmm_numpyro.support.values import value


@value
class GaussianDensity(Quadratic, Density):
    height: Float[Array, "*batch K"] = None
    """The part of `peak` that is the normaliser. The rest is the doubt about the mean."""

    def total(self, summary: Summary) -> Float[Array, "*batch K J"]:
        rows: Moments = summary.statistics
        total = rows.weight * Quadratic(self.peak, self.centre, self.root)(Rows(rows.mean.T))
        total -= all_entries(self.precision) @ all_entries(rows.scatter).T / 2
        if self.group_centre is not None:
            sums = rows.group_sums(0 * rows.mean)
            total += np.tensordot(self.group_terms(0, sums.shape[1]), sums, ([-2, -1], [1, 2]))
        return total

    def kernel(self, table: Table, dtype: str, compiled: bool) -> tuple[GaussianKernel, Array]:
        kernel = choose_kernel(self.with_noise(table.noise), table, dtype, compiled)
        return kernel, self.group_terms(kernel.origin, len(table.groups)) if table.groups else None

    def with_misfit(self, rows: Rows) -> tuple[Float[Array, "K N"], Float[Array, "K N"]]:
        squares, columns = self.squares(rows)[0], len(rows.x)
        return self.peak[:, None] - squares / 2, (squares - columns) / (2 * columns) ** 0.5

    def is_accurate(self, statistics: Moments, dtype: str) -> bool:  # type: ignore[override]
        """Outliers and collinear columns need more digits than float32 has."""
        variances = diagonal(statistics.scatter) / np.maximum(statistics.weight, 1)[..., None]
        reach = np.abs(self.centre) + np.sqrt(np.abs(variances))
        return expansion.error(self.root, reach, dtype) < expansion.ACCURACY[dtype]

    def completions(self, rows: Rows, draws: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """The (K, D, N) `residuals` with any hidden values at their means, and their departures."""
        residuals, gaps = self.residuals(rows)
        return residuals, [0] * draws if gaps is None else gaps.departures(rng, len(rows.x), draws)

    def with_root(self, root: Array) -> GaussianDensity:
        """With this Cholesky factor of the precision in place of its own."""
        change = (log_det(root) - log_det(self.root)) / 2
        return replace(self, peak=self.peak + change, root=root, height=self.height + change)

    def shifted(self, offset: Float[Array, "N K D"], group: Array) -> GaussianDensity:
        """With each row as a group of its own, whose means move by its offset."""
        centre, peak = offset.swapaxes(0, 1), namespace(offset).zeros(offset.shape[1::-1])
        if group is not None:
            centre, peak = centre + self.group_centre[:, group], self.group_peak[:, group]
        return replace(self, group_centre=centre, group_peak=peak)
