"""Gaussian components under a Gauss-Wishart prior, PRML 10.38 and 10.40."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, Self

import numpy as np

from vgmm_numpyro.data.scaling import gather_units
from vgmm_numpyro.data.table import Table
from vgmm_numpyro.data.units import Rescaling, Units
from vgmm_numpyro.distributions.covariance import FORMS
from vgmm_numpyro.distributions.gauss_wishart import GaussWishart, log_density_of_offsets
from vgmm_numpyro.distributions.moments import Moments
from vgmm_numpyro.distributions.student_t import StudentT
from vgmm_numpyro.errors import InputError
from vgmm_numpyro.parts import pooling
from vgmm_numpyro.parts.components.gaussian import empirical_bayes, prior_doubt
from vgmm_numpyro.parts.components.gaussian.clusters import gaussian_tree
from vgmm_numpyro.parts.components.gaussian.coordinates import GaussianCoordinates
from vgmm_numpyro.parts.components.gaussian.density import GaussianDensity
from vgmm_numpyro.parts.components.gaussian.draws import GaussianDraws
from vgmm_numpyro.parts.components.gaussian.group_means import GroupMeans, SharedMeans
from vgmm_numpyro.parts.components.gaussian.splits import cuts_by_view, gaussian_splits
from vgmm_numpyro.parts.interfaces import Components, Density, Learning, Origin, Splits
from vgmm_numpyro.parts.prior import Prior
from vgmm_numpyro.parts.summary import Summary
from vgmm_numpyro.parts.tree import Tree
from vgmm_numpyro.support import linalg
from vgmm_numpyro.support.arrays import Array, Float, Int, namespace
from vgmm_numpyro.support.diagonal import Diagonal, dense
from vgmm_numpyro.support.values import map_arrays, value, without_repeats

_FIELDS = ("mean", "mean_precision", "dof", "scale")


@value
class GaussianComponents(GaussWishart, Components):
    group_means: SharedMeans
    title = "Gaussian"

    # From the user's prior, and back

    @classmethod
    def fields(cls, prior: Prior) -> dict[str, Origin]:
        return {
            "mean": "estimated",
            "resolution": "estimated" if prior.scale is None else "constant",
            "mean_precision": "learned",
            # nu_0 says how much the precisions differ, and tied ones do not.
            "dof": "constant" if FORMS[prior.covariance].tied else "learned",
            "scale": "learned",
            **({"group_precision": "learned"} if "means" in prior.vary else {}),
        }

    @classmethod
    def units(cls, prior: Prior, table: Table, dtype: str) -> Units:
        return gather_units(table, dtype, common=FORMS[prior.covariance].isotropic)

    @classmethod
    def defaults(cls, prior: Prior, table: Table, units: Units) -> dict[str, Array]:
        form = FORMS[prior.covariance]
        dof = np.array(form.block_size(table.n_columns) + 1.0) if prior.dof is None else prior.dof
        return {
            "mean": units.centre,
            "resolution": 0 * units.step,
            "mean_precision": np.array(empirical_bayes.MOST_MEAN_PRECISION),
            "dof": dof,
            "scale": form.stored(Diagonal(1 / (dof * units.spread**2))),
            **({"group_precision": pooling.FIRST} if "means" in prior.vary else {}),
        }

    @classmethod
    def from_prior(cls, prior: Prior) -> Self:
        own = GroupMeans.from_prior(prior) if "means" in prior.vary else SharedMeans()
        arrays = {name: getattr(prior, name)[None] for name in _FIELDS}
        return cls(**arrays, form=FORMS[prior.covariance], group_means=own)

    def to_prior(self, learning: Learning) -> dict[str, Array]:
        return {name: getattr(self, name)[0] for name in _FIELDS} | self.group_means.to_prior()

    def rescaled(self, change: Rescaling) -> Self:
        free = linalg.stretched(map_arrays(without_repeats, self.scale), 1 / change.factor)
        scale = map_arrays(lambda new, old: np.broadcast_to(new, old.shape), free, self.scale)
        own = self.group_means.rescaled(change)
        return replace(self, mean=change(self.mean), scale=scale, group_means=own)

    # Coordinate ascent

    def density(self) -> Density:
        return self.with_tails(self.gaussian_density())

    def gaussian_density(self) -> GaussianDensity:
        """E[ln N(x | mu, Lambda^-1)] as a function of x, from PRML 10.64 and 10.65."""
        height = (self.expected_log_det - self.columns * math.log(2 * math.pi)) / 2
        peak = height - self.columns / (2 * self.mean_precision)
        by_group = self.group_means.density_terms(self)
        return GaussianDensity(peak, self.mean, self.precision_root, *by_group, height=height)

    def with_tails(self, gaussian: GaussianDensity) -> Density:
        """The hook for rows that are these Gaussians' and more, such as a scale mixture."""
        return gaussian

    def density_like(self, other: Components) -> Density:
        if not isinstance(other, GaussianComponents):
            raise InputError("init is a fit of another family; pass its responsibilities instead")
        start = GaussianComponents.gaussian_density(other)
        if not (self.form.correlated and other.form.correlated):
            start = start.with_root(Diagonal(other.variances**-0.5))
        return self.with_tails(replace(start, root=self.form.stored(start.root)))

    def collapsed(self, rows: Moments) -> Moments:
        """What the rows say of mu_k and Lambda_k, with any other parameters integrated out."""
        return self.group_means.collapsed(rows)

    def updated(self, summary: Summary) -> Self:
        shared = self.conditioned(summary.count, self.collapsed(summary.statistics))
        return self.group_means.updated(summary.statistics, shared)

    def kl(self, other: Self) -> Float[Array, "*batch"]:
        return super().kl(other) + self.group_means.kl(other.group_means, self, other)

    def statistics(self, table: Table, shares: Float[Array, "K N"]) -> Moments:
        return moments_of(table.scaled(), table, shares, not self.form.correlated)

    def features(self, columns: int) -> int:
        return (columns + 1) * (columns + 2) // 2 if self.form.correlated else 2 * columns + 1

    def has_latents(self, table: Table) -> bool:
        return table.has_gaps

    def squared_length(self, change: Summary, summary: Summary) -> Float[Array, "*batch K"]:
        moved, root = change.statistics, self._standardising
        squares = summary.count * linalg.row_squares(moved.mean[..., None, :] @ root)[..., 0]
        scatter = root.mT @ moved.scatter @ root
        squares += linalg.row_squares(scatter).sum(-1) / (2 * summary.count + 2)
        if summary.group_count is None:
            return squares
        return squares + (summary.group_count * linalg.row_squares(moved.group_mean @ root)).sum(-1)

    @property
    def _standardising(self) -> Float[Array, "*batch K D D"]:
        return Diagonal(self.variances**-0.5)

    def feasible(self, summary: Summary) -> tuple[Moments, Array]:
        rows = summary.statistics
        rows = replace(rows, group_weight=map_arrays(lambda a: np.maximum(a, 0), rows.group_weight))
        return rows, linalg.eigenvalues(rows.within_groups).min(-1) > 0

    # Empirical Bayes

    def guessed(self, summary: Summary, learning: Learning) -> Self:
        rows = self.collapsed(summary.statistics)
        return empirical_bayes.guessed(self, summary.count, rows, learning)

    def improved(self, summary: Summary, posterior: Self, learning: Learning) -> Self:
        rows = self.collapsed(summary.statistics)
        prior = empirical_bayes.improved(self, summary.count, rows, posterior, learning)
        return prior.group_means.improved(prior, summary, learning)

    def log_hyperprior(self, summary: Summary, learning: Learning) -> Float[Array, "*batch"]:
        own = self.group_means.log_hyperprior(learning)
        return empirical_bayes.log_hyperprior(self, learning) + own

    def cost_of_learning(self, summary: Summary, learning: Learning) -> float:
        return empirical_bayes.cost_of_scale(self, summary, learning)

    # The search

    def views(self, table: Table, thorough: bool) -> list[Float[Array, "D N"]]:
        """By the columns, by the prior's shape, with outliers drawn in, and about groups' means."""
        [z], group, copies = super().views(table, thorough), table.group, table.copies
        found = [z, self.precision_root[0].mT @ z, np.tanh(z / 2)] if thorough else [z]
        if self.group_means:
            sums = np.array([np.bincount(group, column * copies)[group] for column in z])
            found.append(z - sums / np.bincount(group, copies)[group])
        return found

    def log_evidence(self, summary: Summary) -> Float[Array, "*batch K"]:
        rows, axis = summary.statistics, summary.count.ndim
        plain = (summary.count, Moments(rows.weight, rows.mean, rows.scatter))
        return self.log_marginal(*(map_arrays(lambda a: np.expand_dims(a, axis), p) for p in plain))

    def separations(self) -> Float[Array, "K K"]:
        """Row k holds the squared Mahalanobis distance of every mean from component k."""
        roots, means = self.precision_root, self.mean
        each = (linalg.whitened(roots[k], means.T, means[k]) for k in range(len(means)))
        return np.stack([linalg.squared_lengths(white) for white in each])

    def cuts(self, prior: Self, k: int, own: Table, rng: np.random.Generator) -> list[Array]:
        return [cut for *_, cuts in cuts_by_view(self, prior, k, own, rng) for cut in cuts]

    def splits(
        self, prior: Self, summary: Summary, k: int, own: Table, rng: np.random.Generator
    ) -> list[Splits]:
        return gaussian_splits(self, prior, summary, k, own, rng)

    # What a fit is used for

    @property
    def variances(self) -> Float[Array, "K D"]:
        return linalg.diagonal(self.covariance)

    def covariance_among(self, k: int, columns: Int[Array, " C"]) -> Float[Array, "C C"]:
        return dense(linalg.submatrix(self.covariance[k], columns))

    def new_row(self) -> StudentT:
        """The predictive of PRML 10.81 and 10.82, which knows nothing of groups or gaps."""
        factor = self.spare_dof * self.mean_precision / (1 + self.mean_precision)
        root = self.scale_root * factor[..., None, None] ** 0.5
        independent = not (self.form.correlated or self.form.isotropic)
        return StudentT(self.spare_dof, self.mean, root, independent)

    def predictive(self, prior: Self, missed: Float[Array, "K G D"] | None) -> StudentT:
        rows = self.new_row()
        if missed is not None:
            # The updates count a filled gap as a value. A mean is only as sure as the real ones.
            beta, lost = self.mean_precision[:, None], self.group_means.lost(prior, missed)
            rows = rows.widened(1 / np.maximum(beta - lost, prior.mean_precision) - 1 / beta)
        return self.group_means.predictive(rows, self, prior, missed)

    def tree(self, prior: Self, summary: Summary, noise: Array, beside: Any = None) -> Tree:
        return gaussian_tree(prior, summary, noise, beside)

    def sample(self, rng: np.random.Generator) -> GaussianDraws:  # type: ignore[override]
        mean, root = super().sample(rng)
        return GaussianDraws(mean, root, self.group_means.sample(rng, mean - self.mean, root))

    def for_intervals(self, summary: Summary, learned: frozenset[str]) -> Self:
        if "dof" not in learned:
            return self
        rows = self.collapsed(summary.statistics)
        return prior_doubt.with_typical_dof(self, summary.count, rows, "scale" in learned)

    def with_doubt_of_prior(
        self,
        draws: GaussianDraws,
        posterior: Self,
        summary: Summary,
        learned: frozenset[str],
        rng: np.random.Generator,
    ) -> GaussianDraws:
        if "scale" not in learned:
            return draws
        return prior_doubt.with_doubt_of_scale(draws, self, posterior, summary, rng)

    def log_densities(self, draws: GaussianDraws) -> dict[str, Array]:
        offsets = (draws.mean - self.mean)[:, :, None]
        return {
            "mean": log_density_of_offsets(offsets, draws.root, self.mean_precision[0]),
            "precision": self.log_density_of_precisions(draws.root),
        } | self.group_means.log_densities(draws)

    def coordinates(self, table: Table) -> GaussianCoordinates:
        return GaussianCoordinates(self.gaussian_density(), len(table.groups))

    def unconstrained(self, prior: Self) -> dict[str, Array]:
        """Measured against the prior. E[Lambda] is a parameter, so nu sets only its spread."""
        log, form = namespace(self.mean).log, self.form
        root = linalg.lower_inverse(prior.precision_root) @ self.precision_root
        shared = np.s_[..., : 1 if form.tied else None]
        free = {
            "mean": (self.mean - prior.mean) @ prior.precision_root[0],
            "mean_precision": log(self.mean_precision),
            "dof": log(self.spare_dof[shared]),
        }
        if not form.correlated:
            free["precision_root"] = log(form.free_entries(root))
        else:
            free["precision_root"] = form.free_entries(linalg.free_triangle(root))
        return free | self.group_means.unconstrained(prior)

    def constrained(self, free: dict[str, Array]) -> Self:
        exp, form, shape = namespace(free["mean"]).exp, self.form, free["mean"].shape
        logs = form.matrices(free["precision_root"], shape)
        root = linalg.from_free_triangle(logs) if form.correlated else map_arrays(exp, logs)
        root, beta = self.precision_root @ root, exp(free["mean_precision"])
        dof = exp(free["dof"]) + form.block_size(self.columns) - 1 + 0 * beta
        return replace(
            self,
            mean=self.mean + free["mean"] @ linalg.lower_inverse(self.precision_root)[0],
            mean_precision=beta,
            dof=dof,
            scale=root @ root.mT / dof[..., None, None],
            group_means=self.group_means.constrained(free, self),
        )


def moments_of(x: Float[Array, "D N"], table: Table, shares: Array, diagonal_only: bool) -> Moments:
    """Of these columns, with the table's groups and rounding."""
    moments = Moments.of(x, shares, diagonal_only)
    if table.groups:
        y = linalg.with_ones(np.where(np.isnan(x), moments.mean[..., None], x))
        sums = linalg.sum_by_group((y * shares[:, None]).mT, table.group, len(table.groups))
        moments = moments.with_groups(sums, 0 * moments.mean)
    return moments if table.noise is None else moments.with_noise(table.noise)
