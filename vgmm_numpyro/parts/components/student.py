"""Student-t components: Gaussians whose precision each row multiplies by a hidden scale.

The scale is u ~ Gamma(nu_k / 2, nu_k / 2). Given the row's component, its posterior is a gamma
distribution too, and so it is integrated out exactly (Archambeau and Verleysen, 2007). The Gaussian
updates then hold, with each row's moments weighted by E[u]. nu_k is a field of the prior, and is
learned as the others are.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import digamma

from vgmm_numpyro.data.table import Rows, Table
from vgmm_numpyro.data.units import Units
from vgmm_numpyro.distributions.moments import Moments
from vgmm_numpyro.distributions.student_t import StudentT
from vgmm_numpyro.parts.block import Block
from vgmm_numpyro.parts.components.gaussian import expansion
from vgmm_numpyro.parts.components.gaussian.components import GaussianComponents
from vgmm_numpyro.parts.components.gaussian.coordinates import GaussianCoordinates
from vgmm_numpyro.parts.components.gaussian.density import GaussianDensity
from vgmm_numpyro.parts.components.gaussian.draws import GaussianDraws
from vgmm_numpyro.parts.components.gaussian.kernels import GaussianKernel
from vgmm_numpyro.parts.draws import Chosen
from vgmm_numpyro.parts.interfaces import Collect, Density, Kernel, Learning, Origin
from vgmm_numpyro.parts.prior import Prior
from vgmm_numpyro.parts.summary import Summary
from vgmm_numpyro.support.arrays import Array, Float, Int, namespace, special
from vgmm_numpyro.support.linalg import with_ones
from vgmm_numpyro.support.values import extended, value

# nu ~ Gamma(2, rate 0.1), of Juarez and Steel (2010). It keeps nu finite on Gaussian rows.
_SHAPE, _RATE = 2.0, 0.1
_FIRST_DOF, _FEWEST_DOF = 10.0, 1.0
_DOF_ITERATIONS = 12


@value
class StudentMoments(Moments):
    """Moments in which each row is weighted by E[u]."""

    log_scale: Float[Array, "*batch K"] = None
    """The sum of r E[ln u]. With `weight`, it is all that nu is learned from."""

    def merged(self, other: Self) -> Self:
        return replace(super().merged(other), log_scale=self.log_scale + other.log_scale)

    def repeated(self, copies: float) -> Self:
        return replace(super().repeated(copies), log_scale=self.log_scale * copies)


@value
class StudentComponents(GaussianComponents):
    tail_dof: Float[Array, "*batch K"] = None
    title, printed = "Student-t", "location (scale)"

    @classmethod
    def fields(cls, prior: Prior) -> dict[str, Origin]:
        return super().fields(prior) | {"tail_dof": "learned"}

    @classmethod
    def defaults(cls, prior: Prior, table: Table, units: Units) -> dict[str, Array]:
        return super().defaults(prior, table, units) | {"tail_dof": np.array(_FIRST_DOF)}

    @classmethod
    def from_prior(cls, prior: Prior) -> Self:
        return replace(super().from_prior(prior), tail_dof=prior.tail_dof)

    def to_prior(self, learning: Learning) -> dict[str, Array]:
        return super().to_prior(learning) | {"tail_dof": self.tail_dof}

    def with_tails(self, gaussian: GaussianDensity) -> StudentDensity:
        return StudentDensity.of(gaussian, self.tail_dof)

    def statistics(self, table: Table, shares: Float[Array, "K N"]) -> StudentMoments:
        """Each row's scale starts at its prior."""
        rows = super().statistics(table, shares)
        return extended(rows, StudentMoments, log_scale=rows.weight * _mean_log(self.tail_dof))

    def has_latents(self, table: Table) -> bool:
        return True

    def squared_length(self, change: Summary, summary: Summary) -> Float[Array, "*batch K"]:
        # ln u - u has a variance of about 2 / nu^2.
        of_tails = (_unevenness(change) * self.tail_dof) ** 2 / (2 * summary.count + 2)
        return super().squared_length(change, summary) + of_tails

    def feasible(self, summary: Summary) -> tuple[Moments, Array]:
        rows, possible = super().feasible(summary)
        return rows, possible & (rows.weight > 0) & (_unevenness(summary) > 0)

    @property
    def exchangeable(self) -> bool:
        return bool(self.tail_dof.min() == self.tail_dof.max())

    def improved(self, summary: Summary, posterior: Self, learning: Learning) -> Self:
        prior = super().improved(summary, posterior, learning)
        return (
            replace(prior, tail_dof=_best_dof(summary)) if "tail_dof" in learning.fields else prior
        )

    def log_hyperprior(self, summary: Summary, learning: Learning) -> Float[Array, "*batch"]:
        total, relative = super().log_hyperprior(summary, learning), _RATE * self.tail_dof
        own = (_SHAPE * np.log(relative) - relative).sum(-1)  # The density of ln nu.
        return total + own * ("tail_dof" in learning.fields)

    def cost_of_learning(self, summary: Summary, learning: Learning) -> float:
        """Schwarz's charge for each nu."""
        own = np.log1p(summary.count).sum() / 2 * ("tail_dof" in learning.fields)
        return super().cost_of_learning(summary, learning) + float(own)

    def resized(self, initial: Self, summary: Summary, learning: Learning) -> Self:
        return replace(self, tail_dof=initial.tail_dof)

    def reordered(self, order: Int[Array, "*batch K"], learning: Learning) -> Self:
        if "tail_dof" not in learning.fields:
            return self
        return replace(self, tail_dof=np.take_along_axis(self.tail_dof, order, -1))

    def new_row(self) -> StudentT:
        """The scale and the doubt about the parameters each widen the tails. One t has both."""
        rows = super().new_row()
        return replace(rows, dof=1 / (1 / rows.dof + 1 / self.tail_dof), independent=False)

    def sample(self, rng: np.random.Generator) -> StudentDraws:  # type: ignore[override]
        draws = super().sample(rng)
        return extended(draws, StudentDraws, tail_dof=self.tail_dof + 0 * self.dof)

    def coordinates(self, table: Table) -> StudentCoordinates:
        density = self.with_tails(self.gaussian_density())
        return StudentCoordinates(density.squares, len(table.groups), density)


@value
class StudentDensity(Density):
    squares: GaussianDensity
    """Minus half the expected squared distance of a row."""
    dof: Float[Array, "*batch K"]

    @staticmethod
    def of(gaussian: GaussianDensity, dof: Array) -> StudentDensity:
        squares = replace(gaussian, peak=gaussian.peak - gaussian.height)
        return StudentDensity(squares, dof + 0 * gaussian.peak)

    def __call__(self, rows: Rows) -> Float[Array, "*batch K N"]:
        exponent, gaps = self.squares.exponent(rows)
        seen, dof = _seen(len(rows.x), rows.gaps), self.dof[..., None]
        log_stretch = namespace(exponent).log1p(-2 * exponent / dof)
        density = self._peaks(len(rows.x))[..., seen] - (dof + seen) / 2 * log_stretch
        return density if gaps is None else density + gaps.log_volume

    def scales(self, rows: Rows) -> tuple[Float[Array, "K N"], Float[Array, "K N"]]:
        """The shape and rate of the gamma distribution q(u | component)."""
        dof = self.dof[:, None]
        return (dof + _seen(len(rows.x), rows.gaps)) / 2, dof / 2 - self.squares.exponent(rows)[0]

    def total(self, summary: Summary) -> Float[Array, "*batch K J"]:
        rows, half = summary.statistics, self.dof[..., None] / 2
        each = self.squares.height[..., None] + half * np.log(half) - special(half).gammaln(half)
        return (
            self.squares.total(summary)
            + each * summary.count
            + half * (rows.log_scale - rows.weight)
        )

    def kernel(self, table: Table, dtype: str, compiled: bool) -> tuple[StudentKernel, Array]:
        squares, by_group = self.squares.kernel(table, dtype, compiled)
        dof = self.dof[..., None]
        logs = digamma((dof + np.arange(table.n_columns + 1)) / 2) - np.log(dof / 2)
        return StudentKernel(squares, dof, self._peaks(table.n_columns), logs), by_group

    def with_misfit(self, rows: Rows) -> tuple[Float[Array, "K N"], Float[Array, "K N"]]:
        return self(rows), self.squares.with_misfit(rows)[1]

    def is_accurate(self, statistics: Any, dtype: str) -> bool:
        return self.squares.is_accurate(statistics, dtype)

    def shifted(self, offset: Float[Array, "N K D"], group: Array) -> StudentDensity:
        return replace(self, squares=self.squares.shifted(offset, group))

    def _peaks(self, columns: int) -> Float[Array, "*batch K D+1"]:
        """The density at a distance of 0, for each number of cells that are there."""
        half = self.dof[..., None] / 2
        seen = np.arange(columns + 1) / 2
        gammaln = special(self.dof).gammaln
        ratio = gammaln(half + seen) - gammaln(half) - seen * namespace(half).log(half)
        return self.squares.height[..., None] + ratio


@value
class StudentKernel(Kernel):
    squares: GaussianKernel
    dof: Float[Array, "*batch K 1"]
    peaks: Float[Array, "*batch K D+1"]
    log_scales: Float[Array, "*batch K D+1"]
    """E[ln u] at a distance of 0, for each number of cells that are there."""

    def __call__(self, block: Block, by_run: Array) -> tuple[Array, Collect]:
        exponent, log_volume, collect_moments = self.squares.terms(block, by_run)
        seen = _seen(self.squares.columns, block.gaps)
        seen = seen if block.gaps is None else block.for_each_row(seen)
        power = (self.dof + seen.astype(self.dof.dtype)) / 2
        stretch = 1 - exponent * (2 / self.dof)
        log_stretch = namespace(stretch).log(stretch)
        density = self.peaks[..., seen] - power * log_stretch

        def collect(shares: Array, sparse: bool) -> tuple[dict[str, Array], Array]:
            sums, rest = collect_moments(shares * (2 * power / self.dof) / stretch, shares, sparse)
            logs = self.log_scales[..., seen] - log_stretch
            return sums | {"log_scale": namespace(logs).vecdot(shares, logs)}, rest

        return density if log_volume is None else density + log_volume, collect

    def statistics(self, sums: dict[str, Array], by_group: Array, table: Table) -> StudentMoments:
        rows = self.squares.statistics(sums, by_group, table)
        return extended(rows, StudentMoments, log_scale=sums["log_scale"])

    def most_sparse_shares(self, table: Table, dtype: str) -> float:
        return self.squares.most_sparse_shares(table, dtype)

    def sparse_sums(self, table: Table, shares: Array) -> dict[str, Array]:
        return self.squares.sparse_sums(table, shares)


@value
class StudentDraws(GaussianDraws):
    tail_dof: Float[Array, "S K"]

    def density(self) -> StudentDensity:
        return StudentDensity.of(super().density(), self.tail_dof)  # type: ignore[arg-type]

    def white_rows(self, labels: Int[Array, "S N"], rng: np.random.Generator) -> Array:
        dof = np.take_along_axis(self.tail_dof, labels, 1)
        return super().white_rows(labels, rng) * np.sqrt(dof / rng.chisquare(dof))[..., None]


@dataclass(frozen=True)
class StudentCoordinates(GaussianCoordinates):
    """1, and then the Gaussian's vector times u. nu is held, so ln u needs no place."""

    density: StudentDensity

    @property
    def size(self) -> int:
        return super().size + 1

    @property
    def group_size(self) -> int:
        return super().group_size + 1

    def of_rows(
        self, rows: Rows, chosen: Chosen, draws: int, rng: np.random.Generator
    ) -> Iterator[Array]:
        shape, rate = self.density.scales(rows)
        scales = rng.gamma(shape, 1 / rate, (draws, *rate.shape))
        each = self.white_rows(rows, chosen, scales[:, :, None], rng)
        for y, scale in zip(each, scales, strict=True):
            yield with_ones(expansion.pairs(y, self._diagonal) * scale[chosen])

    def added(self, statistics: Moments, sums: Array, group_sums: Array) -> Moments:
        return super().added(statistics, sums[..., 1:], group_sums[..., 1:])

    def coefficients(self, posteriors: Any) -> tuple[Array, Array]:
        squares = posteriors.density().squares
        shared, by_group = self.relative(squares)
        first = [(0, 0)] * 3 + [(1, 0)]
        return np.concatenate([squares.height[..., None], shared], -1), np.pad(by_group, first)


def _best_dof(summary: Summary) -> Float[Array, "*batch K"]:
    """Where the slope of the bound plus the hyperprior is 0, by a fixed point that settles fast."""
    slope = np.maximum(_unevenness(summary), 0) / 2 + _RATE
    dof = (summary.count / 2 + _SHAPE) / slope
    for _ in range(_DOF_ITERATIONS):
        dof = np.maximum((_SHAPE - summary.count / 2 * dof * _mean_log(dof)) / slope, _FEWEST_DOF)
    return dof


def _unevenness(summary: Summary) -> Array:
    """The sum of r E[u - 1 - ln u], which is 0 only if every scale is 1."""
    return summary.statistics.weight - summary.count - summary.statistics.log_scale


def _mean_log(dof: Array) -> Array:
    """E[ln u] under the prior."""
    return digamma(dof / 2) - np.log(dof / 2)


def _seen(columns: int, gaps: Int[Array, "N M"] | None) -> Int[Array, " #N"]:
    return np.array([columns]) if gaps is None else columns - (gaps >= 0).sum(-1)
