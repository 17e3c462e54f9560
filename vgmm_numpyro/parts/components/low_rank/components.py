"""x = mu + W f + noise, with standard normal factors f and independent noise in each column.

Given the factors this is a regression with a diagonal covariance, whose slopes are the loadings W.
Each factor's loadings have a learned precision, which switches off the factors that are not needed.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, Self

import numpy as np

from vgmm_numpyro.data.scaling import require_within
from vgmm_numpyro.data.table import Table
from vgmm_numpyro.data.units import Units
from vgmm_numpyro.distributions.cross_moments import CrossMoments
from vgmm_numpyro.distributions.factor_normal import standard_penalty
from vgmm_numpyro.distributions.gauss_wishart import log_density_of_offsets
from vgmm_numpyro.errors import InputError
from vgmm_numpyro.parts.components.bisection import bisections
from vgmm_numpyro.parts.components.gaussian.components import GaussianComponents
from vgmm_numpyro.parts.components.gaussian.empirical_bayes import (
    TYPICAL_SPARE_DOF,
    best_mean_precision,
)
from vgmm_numpyro.parts.components.linear import LinearComponents
from vgmm_numpyro.parts.components.low_rank import rotation, starts
from vgmm_numpyro.parts.components.low_rank.coordinates import LowRankCoordinates
from vgmm_numpyro.parts.components.low_rank.density import LowRankDensity
from vgmm_numpyro.parts.components.low_rank.draws import LowRankDraws
from vgmm_numpyro.parts.components.low_rank.predictive import LowRankPredictive
from vgmm_numpyro.parts.components.slopes import Slopes
from vgmm_numpyro.parts.interfaces import Components, Density, Learning, Origin
from vgmm_numpyro.parts.prior import Prior
from vgmm_numpyro.parts.summary import Summary
from vgmm_numpyro.support import linalg
from vgmm_numpyro.support.arrays import Array, Float, Int, namespace
from vgmm_numpyro.support.diagonal import Diagonal
from vgmm_numpyro.support.values import for_each_member, map_arrays, reordered, value

_LEARNED = "factor_precision"
_FAINT = 0.01
_FARTHEST = 1e5  # spreads. A factor would take in a farther row, and leave no digits for the noise.


@value
class LowRankComponents(LinearComponents):
    """The fields of the Gauss-Wishart describe mu and the noise."""

    rows_at_a_time = 4096
    splits, tree = Components.splits, Components.tree
    # The factors' axes turn between steps, so their moments cannot be extrapolated.
    squared_length, feasible = Components.squared_length, Components.feasible  # type: ignore[assignment]

    # From the user's prior, and back

    @classmethod
    def fields(cls, prior: Prior) -> dict[str, Origin]:
        return super().fields(prior) | {_LEARNED: "learned", "mean": "learned"}

    @classmethod
    def units(cls, prior: Prior, table: Table, dtype: str) -> Units:
        units = super().units(prior, table, dtype)
        require_within(table, units, _FARTHEST, "low rank")
        return units

    @classmethod
    def defaults(cls, prior: Prior, table: Table, units: Units) -> dict[str, Array]:
        # The columns' noise is mostly alike across components, and nu_0 is slow to rise from 2.
        prior = prior if prior.dof is not None else replace(prior, dof=np.array(TYPICAL_SPARE_DOF))
        return super().defaults(prior, table, units) | {_LEARNED: np.array(1.0)}

    @classmethod
    def from_prior(cls, prior: Prior) -> Self:
        shared = super().from_prior(prior)
        mean = np.zeros((1, shared.columns, prior.max_rank))
        own = replace(shared, slopes=Slopes(mean, None, mean[:, 0]))
        return replace(own, slopes=own._slopes_under(prior.factor_precision))

    def to_prior(self, learning: Learning) -> dict[str, Array]:
        return super().to_prior(learning) | {_LEARNED: self.factor_precision}

    @property
    def max_rank(self) -> int:
        """R, which counts the factors that are switched off."""
        return int(self.slopes.mean.shape[-1])

    @property
    def factor_precision(self) -> Float[Array, "*batch K R"]:
        """A prior's."""
        return linalg.diagonal(self.slopes.precision)

    def _slopes_under(self, precisions: Float[Array, "*batch K R"]) -> Slopes:
        return replace(self.slopes, precision=precisions[..., None] * np.eye(self.max_rank))

    def _under(self, precisions: Float[Array, "*batch K R"]) -> Self:
        return self.with_fields(slopes=self._slopes_under(precisions))

    @property
    def exchangeable(self) -> bool:
        return not np.ptp(self.factor_precision, axis=-2).any()

    def resized(self, initial: Self, summary: Summary, learning: Learning) -> Self:
        return self._under(initial.factor_precision)

    def reordered(self, order: Int[Array, "*batch K"], learning: Learning) -> Self:
        return self._under(reordered(self.factor_precision, order))

    # Coordinate ascent

    @property
    def noise_precision(self) -> Float[Array, "*batch K D"]:
        return linalg.diagonal(self.scale) * self.dof[..., None]

    @property
    def _doubt(self) -> Float[Array, "*batch K R+1 R+1"]:
        """The covariance of each column's mean and loadings, in units of its noise."""
        xp, root = namespace(self.mean), self.slopes.root
        along = linalg.with_ones(-self.slopes.lean[..., None])
        along /= xp.sqrt(self.mean_precision)[..., None, None]
        root = xp.concatenate([0 * root[..., :1, :], root], axis=-2)
        return along @ along.mT + root @ root.mT

    def density(self) -> LowRankDensity:
        peak = (self.expected_log_det - self.columns * math.log(2 * math.pi)) / 2
        penalty = self.columns * self._doubt + standard_penalty(self.max_rank)
        return LowRankDensity(peak, self.mean, self.slopes.mean, self.noise_precision, penalty)

    def density_like(self, other: Components) -> Density:
        if isinstance(other, LowRankComponents) and other.max_rank == self.max_rank:
            return other.density()
        raise InputError(
            "a low-rank fit can start only from a low-rank fit of the same max_rank; "
            "pass init's responsibilities instead"
        )

    def statistics(self, table: Table, shares: Float[Array, "K N"]) -> CrossMoments:
        noise = np.zeros(self.columns) if table.noise is None else table.noise
        return starts.of_rows(table.scaled(), shares, noise, self.max_rank)

    def features(self, columns: int) -> int:
        return (self.max_rank + 2) * columns

    def algebra(self, columns: int) -> float:
        return columns * (self.max_rank + 2) ** 2 / 4

    def compiles(self, table: Table) -> bool:
        """The pass is a few large products, which XLA makes no quicker."""
        return False

    def has_latents(self, table: Table) -> bool:
        return True

    def echoes_latents(self, table: Table) -> bool:
        """`realigned` spares the ascent, and the draws allow for the factors in closed form."""
        return False

    # Empirical Bayes

    def improved(self, summary: Summary, posterior: Self, learning: Learning) -> Self:
        prior = self._with_better_means(posterior, learning)
        others = learning._replace(fields=learning.fields - {"mean_precision"})
        prior = GaussianComponents.improved(prior, summary, posterior, others)
        if _LEARNED not in learning.fields:
            return prior
        rivals = prior._under(prior._best_precisions(summary)), prior
        if learning.rough:
            return rivals[0]
        new, old = (each.log_marginal(summary.count, summary.statistics) for each in rivals)
        helps = for_each_member(new >= old, prior.factor_precision)
        return prior._under(np.where(helps, *(each.factor_precision for each in rivals)))

    def _with_better_means(self, posterior: Self, learning: Learning) -> Self:
        prior, weights = self, posterior.noise_precision
        if learns_centre := "mean" in learning.fields:
            total = (weights * posterior.mean).sum(-2, keepdims=True)
            prior = prior.with_fields(mean=total / weights.sum(-2, keepdims=True))
        if "mean_precision" not in learning.fields:
            return prior
        free_means = posterior.dof.shape[-1] - learns_centre
        return prior.with_fields(mean_precision=best_mean_precision(prior, posterior, free_means))

    def log_hyperprior(self, summary: Summary, learning: Learning) -> Float[Array, "*batch"]:
        """With m_0 integrated out, K means cost what K - 1 factors' loadings do.

        Otherwise one factor would be a cheaper account of two clusters than two components are.
        """
        worth = summary.count.shape[-1] * self.mean_precision[..., 0]
        charge = self.columns / 2 * np.log(worth) * ("mean" in learning.fields)
        return super().log_hyperprior(summary, learning) - charge

    def _best_precisions(self, summary: Summary) -> Float[Array, "*batch K R"]:
        """Each as if the others were held: s^2 / (q^2 - s) of Tipping and Faul (2003).

        s is the rows' information about a loading, and q^2 the mean square of their pull on it.
        """
        q = self.updated(summary)
        variances = linalg.diagonal(q._doubt)[..., 1:]
        information = 1 / variances - self.factor_precision
        fit = np.vecmat(q.noise_precision, q.slopes.mean**2) / (self.columns * variances**2)
        # Beside a precision that is switched off, `information` has few digits left.
        needed = (fit > information) & (information > 1e-12 * self.factor_precision)
        best = information**2 / np.where(needed, fit - information, 1)
        return np.where(needed, np.minimum(best, rotation.OFF), rotation.OFF)

    def realigned(self, summary: Summary, learning: Learning) -> tuple[Self, CrossMoments]:
        learned = _LEARNED in learning.fields
        found = rotation.rotated(self, self.updated(summary), summary.statistics, learned)
        return self._under(found[0]), found[1]

    def cost_of_learning(self, summary: Summary, learning: Learning) -> float:
        own = (self.factor_precision < rotation.OFF / 2).sum() * math.log(self.columns) / 2
        return super().cost_of_learning(summary, learning) + own * (_LEARNED in learning.fields)

    # The search

    def joined(self, first: Summary, second: Summary) -> CrossMoments:
        return starts.joined(first.statistics, second.statistics)

    def log_evidence(self, summary: Summary) -> Float[Array, "*batch K"]:
        """Under the precisions that suit each, less what the rows' factors cost."""
        alone = map_arrays(lambda a: np.expand_dims(a, summary.count.ndim), summary.editable)
        prior = self._under(self._under(np.ones((1, self.max_rank)))._best_precisions(alone))
        q = prior.updated(alone)
        white = q.precision_root.mT @ q.slopes.mean
        volume = linalg.log_det(linalg.safe_cholesky(np.eye(self.max_rank) + white.mT @ white))[
            ..., 0
        ]
        return prior.log_marginal(alone.count, alone.statistics) - summary.count / 2 * volume

    def separations(self) -> Float[Array, "K K"]:
        normal = LowRankDensity.exactly(self.mean, self.slopes.mean, self.noise_precision)
        heights = normal.factors(y := normal.offsets(self.mean.T, None), y * y, None, 0).log_density
        return np.maximum(2 * (heights.diagonal()[:, None] - heights), 0)

    def views(self, table: Table, thorough: bool) -> list[Float[Array, "D N"]]:
        return starts.views(
            np.nan_to_num(table.scaled(), copy=False), table.copies, self.max_rank + 4
        )

    def cuts(self, prior: Self, k: int, own: Table, rng: np.random.Generator) -> list[Array]:
        x, found = np.where(np.isnan(z := own.scaled()), self.mean[k, :, None], z), []
        scores, planes = starts.views(x, own.weights, self.max_rank + 4)
        # Among few rows, chance leaves gaps along the later axes, so the first are cut alone.
        for view in (scores[:1], scores[:4], scores, planes):
            root = Diagonal(1 / np.sqrt(view**2 @ own.weights / own.count + linalg.TINY))
            found += bisections(view, own.weights, root, root, np.zeros(len(view)))[:1]
        return list({cut.tobytes(): cut for cut in (c ^ c[0] for c in found)}.values())

    # What a fit is used for

    @property
    def covariance(self) -> Float[Array, "*batch K D D"]:
        return self.slopes.mean @ self.slopes.mean.mT + Diagonal(1 / self.noise_precision)

    @property
    def loadings_in_use(self) -> Float[Array, "K D R"]:
        """Those that stand out from their own doubt, strongest first, and 0 for the others."""
        strengths = np.vecmat(self.noise_precision, self.slopes.mean**2)
        used = strengths > _FAINT * np.maximum(
            self.columns * linalg.diagonal(self._doubt)[:, 1:], 1
        )
        order = np.argsort(-strengths * used, kind="stable")[:, None, : used.sum(-1).max()]
        return np.take_along_axis(self.slopes.mean * used[:, None], order, -1)

    def covariance_among(self, k: int, columns: Int[Array, " C"]) -> Float[Array, "C C"]:
        loadings = self.slopes.mean[k, columns]
        return loadings @ loadings.T + Diagonal(1 / self.noise_precision[k, columns])

    @property
    def variances(self) -> Float[Array, "K D"]:
        return linalg.row_squares(self.slopes.mean) + 1 / self.noise_precision

    def predictive(self, prior: Self, missed: Array) -> LowRankPredictive:  # type: ignore[override]
        """The noise takes in the doubt about the mean, the loadings and itself."""
        doubt = linalg.diagonal(self._doubt).sum(-1, keepdims=True)
        if missed is not None:
            # The updates count a filled gap as a value. A column is only as sure as its real ones.
            count = (self.mean_precision - prior.mean_precision)[:, None, None]
            seen = np.maximum(count - missed.sum(1)[..., None], 0)
            worth = np.c_[prior.mean_precision + 0 * self.dof, prior.factor_precision][:, None]
            doubt = doubt + (1 / (worth + seen) - 1 / (worth + count)).sum(-1)
        dof = self.dof[:, None]
        noise = (1 + doubt) * dof / np.maximum(dof - 2, dof / 3) / self.noise_precision
        return LowRankPredictive(self.mean, self.slopes.mean, noise)

    def sample(self, rng: np.random.Generator) -> LowRankDraws:  # type: ignore[override]
        draws = GaussianComponents.sample(self, rng)
        loadings = self.slopes.given(draws.mean - self.mean) + self.slopes.sample(rng, draws.root)
        return LowRankDraws(draws.mean, draws.root, None, loadings)

    def with_doubt_of_prior(
        self,
        draws: Any,
        posterior: Self,
        summary: Summary,
        learned: frozenset[str],
        rng: np.random.Generator,
    ) -> LowRankDraws:
        draws = super().with_doubt_of_prior(draws, posterior, summary, learned, rng)
        return draws.with_doubt_of_factors(summary.count, rng)

    def log_densities(self, draws: LowRankDraws) -> dict[str, Array]:  # type: ignore[override]
        found, worth = super().log_densities(draws), self.factor_precision
        white = (draws.loadings * np.sqrt(worth)[:, None]).mT
        loadings = (
            log_density_of_offsets(white, draws.root, 1) + self.columns / 2 * np.log(worth).sum()
        )
        return {"mean": found["mean"], "noise_precision": found["precision"], "loadings": loadings}

    def coordinates(self, table: Table) -> LowRankCoordinates:  # type: ignore[override]
        return LowRankCoordinates(self.density(), len(table.groups))

    def unconstrained(self, prior: Self) -> dict[str, Array]:
        """In deviations of each factor's prior, so that one learning rate suits them all."""
        own = self.with_fields(slopes=self.slopes.stretched(prior.factor_precision**0.5))
        return LinearComponents.unconstrained(own, prior)

    def constrained(self, free: dict[str, Array]) -> Self:
        own = super().constrained(free)
        return replace(own, slopes=own.slopes.stretched(self.factor_precision**-0.5))
