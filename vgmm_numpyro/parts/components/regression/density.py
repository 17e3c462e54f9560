"""A regression's log density is a quadratic form in [x, u], so the Gaussian's kernels serve it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from vgmm_numpyro.data.extras import MEAN_COVARIATES
from vgmm_numpyro.data.table import Rows, Table
from vgmm_numpyro.data.units import Rescaling
from vgmm_numpyro.distributions.moments import Moments
from vgmm_numpyro.distributions.quadratic import Quadratic
from vgmm_numpyro.parts.block import Block
from vgmm_numpyro.parts.components.gaussian.coordinates import GaussianCoordinates
from vgmm_numpyro.parts.components.gaussian.density import GaussianDensity
from vgmm_numpyro.parts.components.gaussian.kernels import GaussianKernel
from vgmm_numpyro.parts.draws import Chosen
from vgmm_numpyro.parts.interfaces import Collect, Density, Kernel
from vgmm_numpyro.parts.summary import Summary
from vgmm_numpyro.support.arrays import Array, Float, namespace
from vgmm_numpyro.support.diagonal import dense
from vgmm_numpyro.support.values import extended, value


@value
class JointMoments(Moments):
    """Of [x, u]. A change of units leaves the whitened covariates as they are."""

    def rescaled(self, change: Rescaling) -> Self:
        columns = len(change.factor)

        def padded(array: Array, fill: float) -> Array:
            return np.r_[np.broadcast_to(array, columns), [fill] * (self.mean.shape[-1] - columns)]

        return super().rescaled(Rescaling(*map(padded, change, (0, 1, 0), strict=True)))


def joined(rows: Rows) -> Rows:
    """With the covariates as further columns, which have no gaps or rounding."""
    covariates = rows.extras[MEAN_COVARIATES]
    x = namespace(rows.x, covariates).concatenate([rows.x, covariates])
    return rows._replace(x=x, noise=_padded(rows.noise, len(covariates)))


def _padded(noise: Array, more: int) -> Array:
    return None if noise is None else namespace(noise).pad(noise, (0, more))


@value
class RegressionDensity(Density):
    joint: GaussianDensity
    slopes: Float[Array, "*batch K D P"]

    @staticmethod
    def of(line: GaussianDensity, slopes: Array, doubt: Quadratic) -> RegressionDensity:
        """`line(x - slopes @ u) + doubt(u)`."""
        xp, root = namespace(slopes), dense(line.root)
        root = xp.block([[root, 0 * slopes], [-slopes.mT @ root, doubt.root]])
        centre = line.centre + (slopes @ doubt.centre[..., None])[..., 0]
        joint = GaussianDensity(
            line.peak + doubt.peak, xp.concatenate([centre, doubt.centre], -1), root
        )
        if line.group_centre is not None:
            shift = doubt.group_centre
            if shift is None:
                shift = xp.zeros((*line.group_centre.shape[:-1], slopes.shape[-1]))
            shifts = xp.concatenate([line.group_centre + shift @ slopes.mT, shift], -1)
            joint = replace(joint, group_peak=doubt.group_peak, group_centre=shifts)
        return RegressionDensity(joint, slopes)

    @staticmethod
    def exactly(line: GaussianDensity, slopes: Array, width: float = 0) -> RegressionDensity:
        """With no doubt about the parameters, or with so much along each covariate."""
        centre = 0 * slopes[..., 0, :]
        root = (centre[..., None] + width) * np.eye(centre.shape[-1])
        return RegressionDensity.of(line, slopes, Quadratic(0 * line.peak, centre, root))

    def __call__(self, rows: Rows) -> Float[Array, "*batch K N"]:
        return self.joint(joined(rows))

    def means(self, rows: Rows) -> Float[Array, "K D N"]:
        """Of x, given each row's covariates."""
        centres, columns = self.joint.centres(rows.group), self.slopes.shape[-2]
        along = rows.extras[MEAN_COVARIATES] - centres[:, columns:]
        return centres[:, :columns] + self.slopes @ along

    def total(self, summary: Summary) -> Float[Array, "*batch K J"]:
        return self.joint.total(summary)

    def kernel(self, table: Table, dtype: str, compiled: bool) -> tuple[Kernel, Array]:
        table = replace(table, noise=_padded(table.noise, self.slopes.shape[-1]))
        kernel, by_group = self.joint.kernel(table, dtype, compiled)
        return RegressionKernel(kernel), by_group

    def with_misfit(self, rows: Rows) -> tuple[Float[Array, "K N"], Float[Array, "K N"]]:
        return self.joint.with_misfit(joined(rows))

    def is_accurate(self, statistics: Any, dtype: str) -> bool:
        return self.joint.is_accurate(statistics, dtype)

    def shifted(self, offset: Float[Array, "N K D"], group: Array) -> RegressionDensity:
        offset = namespace(offset).pad(offset, [(0, 0), (0, 0), (0, self.slopes.shape[-1])])
        return replace(self, joint=self.joint.shifted(offset, group))


@value
class RegressionKernel(Kernel):
    joint: GaussianKernel

    def __call__(self, block: Block, by_run: Array) -> tuple[Array, Collect]:
        return self.joint(block.joined_with(MEAN_COVARIATES), by_run)

    def statistics(self, sums: dict[str, Array], by_group: Array, table: Table) -> JointMoments:
        table = replace(table, noise=_padded(table.noise, self.joint.columns - table.n_columns))
        return extended(self.joint.statistics(sums, by_group, table), JointMoments)


@dataclass(frozen=True)
class RegressionCoordinates(GaussianCoordinates):
    def of_rows(
        self, rows: Rows, chosen: Chosen, draws: int, rng: np.random.Generator
    ) -> Iterator[Array]:
        return super().of_rows(joined(rows), chosen, draws, rng)

    def coefficients(self, posteriors: Any) -> tuple[Array, Array]:
        return self.relative(posteriors.density().joint)
