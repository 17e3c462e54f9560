"""Regressions under a matrix-normal Wishart prior. `mean` is at the covariates' centre."""

from __future__ import annotations

from dataclasses import field, replace
from typing import Any, Self

import numpy as np

from vgmm_numpyro.data.covariates import Covariates
from vgmm_numpyro.data.extras import MEAN_COVARIATES
from vgmm_numpyro.data.table import Rows, Table
from vgmm_numpyro.data.units import Rescaling, Units
from vgmm_numpyro.distributions.gauss_wishart import log_density_of_offsets
from vgmm_numpyro.parts.components.bisection import bisections, spikes
from vgmm_numpyro.parts.components.gaussian.components import GaussianComponents, moments_of
from vgmm_numpyro.parts.components.gaussian.density import GaussianDensity
from vgmm_numpyro.parts.components.gaussian.draws import GaussianDraws
from vgmm_numpyro.parts.components.gaussian.group_means import GroupMeans
from vgmm_numpyro.parts.components.linear import LinearComponents
from vgmm_numpyro.parts.components.regression.density import (
    JointMoments,
    RegressionCoordinates,
    RegressionDensity,
    joined,
)
from vgmm_numpyro.parts.components.regression.predictive import RegressionPredictive
from vgmm_numpyro.parts.components.regression.splits import cuts_between_lines
from vgmm_numpyro.parts.components.slopes import Slopes
from vgmm_numpyro.parts.interfaces import Components, Density, Learning, Origin, Splits
from vgmm_numpyro.parts.prior import Prior
from vgmm_numpyro.parts.summary import Summary
from vgmm_numpyro.parts.tree import Tree
from vgmm_numpyro.support import linalg
from vgmm_numpyro.support.arrays import Array, Float, Int
from vgmm_numpyro.support.values import STATIC, extended, map_arrays, stack, take, value

_MOST_SLOPE_PRECISION = 1.0  # The prior is worth one row at most, as Kass and Wasserman's is.


@value
class RegressionComponents(LinearComponents):
    reading: Any = field(default=None, metadata=STATIC)
    title, printed = "Regression", "the mean at the covariates' centre (standard deviation)"

    # From the user's prior, and back

    @classmethod
    def fields(cls, prior: Prior) -> dict[str, Origin]:
        return super().fields(prior) | {"slope_precision": "learned"}

    @classmethod
    def defaults(cls, prior: Prior, table: Table, units: Units) -> dict[str, Array]:
        own = {"slope_precision": np.array(_MOST_SLOPE_PRECISION)}
        return super().defaults(prior, table, units) | own

    @classmethod
    def from_prior(cls, prior: Prior) -> Self:
        shared, reading = super().from_prior(prior), prior.mean_covariates
        mean, identity = np.zeros((1, shared.columns, len(reading))), np.eye(len(reading))[None]
        anchor = mean[:, :1] if shared.group_means else None
        slopes = Slopes(mean, prior.slope_precision * identity, mean[:, 0], anchor)
        return replace(shared, slopes=slopes, reading=reading)

    def to_prior(self, learning: Learning) -> dict[str, Array]:
        return super().to_prior(learning) | {"slope_precision": self.slope_precision}

    @property
    def slope_precision(self) -> Float[Array, "*batch"]:
        """A prior's tau."""
        return self.slopes.precision[..., 0, 0, 0]

    @property
    def covariates(self) -> dict[str, Covariates]:
        return {MEAN_COVARIATES: self.reading}

    # Coordinate ascent

    def density(self) -> RegressionDensity:
        line = self.gaussian_density()
        doubt = self.slopes.doubt(self.mean_precision, self.group_means)
        doubt = replace(
            doubt,
            peak=self.columns * doubt.peak,
            root=self.columns**0.5 * doubt.root,
            group_peak=self.columns * doubt.group_peak if self.group_means else None,
        )
        return RegressionDensity.of(replace(line, peak=line.height), self.slopes.mean, doubt)

    def with_tails(self, gaussian: GaussianDensity) -> RegressionDensity:
        """As flat lines."""
        flat = np.zeros((*gaussian.centre.shape, len(self.reading)))
        return RegressionDensity.exactly(gaussian, flat)

    def density_like(self, other: Components) -> Density:
        same = other.covariates == self.covariates
        return other.density() if same else super().density_like(other)

    def updated(self, summary: Summary) -> Self:
        shared, rows = super().updated(summary), summary.statistics
        if not self.group_means:
            return shared
        slopes = shared.slopes
        x, covariates = rows.group_mean[..., : self.columns], rows.group_mean[..., self.columns :]
        residuals = replace(rows, group_mean=x - covariates @ slopes.mean.mT)
        groups = self.group_means.updated(residuals, shared).group_means
        anchor = groups.own[..., None] * covariates
        groups = replace(groups, own=groups.own - (anchor @ slopes.lean[..., None])[..., 0])
        return shared.with_fields(slopes=replace(slopes, anchor=anchor), group_means=groups)

    def kl(self, other: Self) -> Float[Array, "*batch"]:
        own, theirs, moved = self.slopes, other.slopes, self.mean - other.mean
        total = super().kl(other)
        if not isinstance(groups := other.group_means, GroupMeans):
            return total
        # The other's means of the groups, as they are at this one's slopes.
        leaning = (theirs.anchor @ (own.lean - theirs.lean)[..., None])[..., 0]
        offset = groups.offset - theirs.anchor @ (own.mean - theirs.given(moved)).mT
        offset -= leaning[..., None] * moved[..., None, :]
        groups = replace(groups, offset=offset, own=groups.own - leaning)
        doubt = groups.precision * linalg.row_squares((own.anchor - theirs.anchor) @ own.root)
        total += self.columns / 2 * doubt.sum((-2, -1))
        return total + self.group_means.kl(groups, self, other)

    def statistics(self, table: Table, shares: Float[Array, "K N"]) -> JointMoments:
        return extended(moments_of(joined(table.rows()).x, table, shares, False), JointMoments)

    def features(self, columns: int) -> int:
        columns += len(self.reading)
        return (columns + 1) * (columns + 2) // 2

    @property
    def _white(self) -> GaussianDensity:
        """A density under which the residuals and the covariates are white."""
        return RegressionDensity.exactly(self.gaussian_density(), self.slopes.mean, 1).joint

    @property
    def _standardising(self) -> Array:
        return self._white.root

    # Empirical Bayes

    def improved(self, summary: Summary, posterior: Self, learning: Learning) -> Self:
        prior = self
        if "slope_precision" in learning.fields:
            squares = posterior.slopes.expected_squares(self.slopes, posterior, 0 * posterior.mean)
            entries = np.prod(posterior.slopes.mean.shape[-3:])
            best = (entries + 1) / (linalg.diagonal(squares).sum((-2, -1)) + 1)
            precision = np.minimum(best, _MOST_SLOPE_PRECISION)[..., None, None, None]
            slopes = replace(self.slopes, precision=precision * np.eye(len(self.reading)))
            prior = self.with_fields(slopes=slopes)
        return GaussianComponents.improved(prior, summary, posterior, learning)

    def log_hyperprior(self, summary: Summary, learning: Learning) -> Float[Array, "*batch"]:
        """tau has the same one as beta_0."""
        own = (np.log(self.slope_precision) - self.slope_precision) / 2
        return super().log_hyperprior(summary, learning) + own * (
            "slope_precision" in learning.fields
        )

    # The search

    def views(self, table: Table, thorough: bool) -> list[Float[Array, "D N"]]:
        """The residuals from one line: alone, beside the covariates, and times them."""
        x, covariates = np.nan_to_num(table.scaled()), table.scaled_extras()[MEAN_COVARIATES]
        design, root = linalg.with_ones(covariates), np.sqrt(table.copies)
        residuals = x - np.linalg.lstsq((design * root).T, (x * root).T)[0].T @ design
        residuals /= np.sqrt(residuals**2 @ table.copies / table.count)[:, None] + linalg.EPS
        products = (residuals[:, None] * np.tanh(covariates)).reshape(-1, x.shape[1])
        return [residuals, np.r_[residuals, covariates], products]

    def separations(self) -> Float[Array, "K K"]:
        """The lines' mean squared distance over the covariates."""
        slopes, roots = self.slopes.mean, self.precision_root
        each = [((roots[k].mT @ (slopes - slopes[k])) ** 2).sum((1, 2)) for k in range(len(slopes))]
        return super().separations() + np.array(each)

    def cuts(self, prior: Self, k: int, own: Table, rng: np.random.Generator) -> list[Array]:
        return self._filled_and_cut(prior, k, own, rng)[1]

    def _filled_and_cut(self, prior: Self, k: int, own: Table, rng: np.random.Generator) -> Any:
        """[x, u] with its gaps drawn from line k, and the cuts of that."""
        rows, density = own.rows(), take(self, [k]).density()
        residuals, [departures] = density.joint.completions(joined(rows), 1, rng)
        x = (density.joint.centres(rows.group) + residuals + departures)[0]
        residuals = x[: self.columns] - density.means(rows)[0]
        roots = self.precision_root[k], prior.precision_root[0]
        cuts = bisections(residuals, own.weights, *roots, own.noise) + spikes(
            residuals, own.weights
        )
        cuts += cuts_between_lines(roots[0].mT @ residuals, x[self.columns :], own.weights)
        return x, cuts

    def splits(
        self, prior: Self, summary: Summary, k: int, own: Table, rng: np.random.Generator
    ) -> list[Splits]:
        x, cuts = self._filled_and_cut(prior, k, own, rng)

        def halves(side: Array) -> Summary:
            shares = np.stack([side, ~side]) * own.weights
            moments = extended(moments_of(x, own, shares, False), JointMoments)
            return Summary(shares.sum(1), np.zeros(2), moments, moments.group_weight)

        return [Splits(found := stack([halves(cut) for cut in cuts]), found)] if cuts else []

    # What a fit is used for

    def predictive(self, prior: Self, missed: Array) -> RegressionPredictive:  # type: ignore[override]
        slopes, groups, usual = self.slopes, self.group_means, 1 / self.mean_precision[:, None]
        if isinstance(groups, GroupMeans):  # The last is a new one.
            new = take(prior.group_means, np.zeros(len(usual), int))
            groups = map_arrays(lambda *both: np.concatenate(both, 1), groups, new)
            slopes = replace(slopes, anchor=np.pad(slopes.anchor, [(0, 0), (0, 1), (0, 0)]))
            usual = groups.variance(self)
        doubt = slopes.doubt(self.mean_precision, groups)
        return RegressionPredictive(
            super().predictive(prior, missed), slopes.mean, doubt, 1 + usual
        )

    def tree(self, prior: Self, summary: Summary, noise: Array, beside: Any = None) -> Tree:
        """Each line is a cluster."""
        return Components.tree(self, prior, summary, noise)

    def sample(self, rng: np.random.Generator) -> RegressionDraws:  # type: ignore[override]
        draws = super().sample(rng)
        departure, offset = self.slopes.sample(rng, draws.root), draws.group_offset
        slopes = self.slopes.given(draws.mean - self.mean) + departure
        offset = None if offset is None else offset - self.slopes.anchor @ departure.mT
        return RegressionDraws(draws.mean, draws.root, offset, slopes, self.reading)

    def log_densities(self, draws: RegressionDraws) -> dict[str, Array]:  # type: ignore[override]
        whitened = log_density_of_offsets(draws.slopes.mT, draws.root, self.slope_precision)
        jacobian = draws.mean[0].size * linalg.log_det(self.reading.root) / 2
        return super().log_densities(draws) | {"slopes": whitened - jacobian}

    def coordinates(self, table: Table) -> RegressionCoordinates:
        return RegressionCoordinates(self._white, len(table.groups))


@value
class RegressionDraws(GaussianDraws):
    slopes: Float[Array, "S K D P"]
    """On the whitened covariates."""
    reading: Covariates = field(metadata=STATIC)

    def density(self) -> RegressionDensity:
        return RegressionDensity.exactly(super().density(), self.slopes)  # type: ignore[arg-type]

    def rows(self, labels: Int[Array, "S N"], like: Rows, rng: np.random.Generator) -> Array:
        shifts = (self.slopes @ like.extras[MEAN_COVARIATES]).mT
        own = np.take_along_axis(shifts, labels[:, None, :, None], 1)[:, 0]
        return super().rows(labels, like, rng) + own

    def rescaled(self, change: Rescaling) -> Self:
        return replace(super().rescaled(change), slopes=self.slopes * change.factor[:, None])

    def variables(self) -> dict[str, Array]:
        return super().variables() | {"slopes": self.reading.per_unit(self.slopes)}
