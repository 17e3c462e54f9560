"""The posterior predictive, PRML 10.81."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from vgmm_numpyro.data.extras import MEAN_COVARIATES
from vgmm_numpyro.data.table import ERRORS, Rows
from vgmm_numpyro.distributions.noisy_rows import NoisyStudentT
from vgmm_numpyro.distributions.student_t import StudentT
from vgmm_numpyro.errors import InputError
from vgmm_numpyro.parts.components.categorical.predictive import LevelPredictive
from vgmm_numpyro.parts.model import Model
from vgmm_numpyro.support.arrays import Array, Float
from vgmm_numpyro.support.linalg import TINY, outer
from vgmm_numpyro.support.softmax import softmax
from vgmm_numpyro.support.values import value

NEW_GROUP = -1


@value
class Predictive:
    """With groups, the last one stands for any group that was not fitted."""

    weights: Float[Array, "K G"]
    """G is 1 unless they vary."""
    components: Any
    """They have `log_prob`, `sample`, `of_group` and `shaped_by_group`, as `StudentT` does."""
    gate: Any = None
    """If the weights depend on covariates, it stands in for them, with `chances` and `of_group`."""
    categories: LevelPredictive | None = None

    @staticmethod
    def of(prior: Model, posterior: Model, missed: Float[Array, "K G D"] | None) -> Predictive:
        weights = posterior.weights.with_group_axis(posterior.weights.mean)
        gate = posterior.weights.predictive(prior.weights)
        if posterior.weights.by_group:
            weights = np.concatenate([weights, prior.weights.mean.T], axis=1)
        measured = posterior.components.predictive(prior.components, missed)
        if (own := posterior.components.categories) is None:
            return Predictive(weights, measured, gate)
        n_rows = (own.totals - prior.components.categories.totals).sum(0).max()
        categories = LevelPredictive(own.mean, 1 / (n_rows + 2), own.levels)
        return Predictive(
            weights, measured or NoMeasurements(np.zeros((len(weights), 0))), gate, categories
        )

    def log_joint(self, rows: Rows) -> Float[Array, "K N"]:
        """ln p(x, z = k)."""
        logits = self._log_weights(rows) + self.components.log_prob(rows)
        return logits + self.categories.log_prob(rows) if self.categories else logits

    def _log_weights(self, rows: Rows) -> Float[Array, "K N"]:
        return self.gate.chances(rows) if self.gate else np.log(self._weights_in(rows.group) + TINY)

    def at(self, row: Rows) -> Predictive:
        """Of a mixture without groups, at one row's covariates."""
        law = self.components
        law = law.given(row)[0].of_group(0) if MEAN_COVARIATES in row.extras else law
        return replace(self, weights=np.exp(self._log_weights(row)), components=law, gate=None)

    def with_errors(self) -> Predictive:
        """For rows that have them."""
        if not isinstance(self.components, StudentT):
            raise InputError("errors cannot go with mean_covariates, a family or low rank")
        return replace(self, components=NoisyStudentT(self.components))

    def sample(self, rng: np.random.Generator, count: int) -> tuple[Float[Array, "N D"], Array]:
        """Rows without groups, which end with any levels' places, and their components."""
        counts, order = rng.multinomial(count, self.weights[:, 0]), rng.permutation(count)
        labels = np.arange(len(counts)).repeat(counts)
        rows = self.components.sample(rng, counts)
        rows = np.c_[rows, self.categories.sample(rng, labels)] if self.categories else rows
        return rows.take(order, 0), labels[order]

    def of_group(self, group: int) -> Predictive:
        gate = self.gate and self.gate.of_group(group)
        return Predictive(
            self._weights_in([group]), self.components.of_group(group), gate, self.categories
        )

    def completed(self, rows: Rows, shares: Float[Array, "K N"]) -> Array:
        """The (D, N) means and variances of the gaps, given the components' probabilities.

        Any categories follow, as `LevelPredictive.completed` gives them.
        """
        means, variances = rows.x[None], np.zeros(1)
        if rows.gaps is not None or ERRORS in rows.extras:
            means, variances = self.components.completed(rows)
        mean = (shares[:, None] * means).sum(0)
        spreads = np.where(shares[:, None] > 0, variances + (means - mean) ** 2, 0)
        both = mean, (shares[:, None] * spreads).sum(0)
        return (
            np.concatenate([both, self.categories.completed(shares)], 1)
            if self.categories
            else both
        )

    def conditioned(self, row: Rows, free: list[int]) -> Predictive:
        """Of a mixture without groups, over the user's columns that this row lacks."""
        law, lacks = self.components, np.isnan(row.x[:, 0])
        if not lacks.all():
            law = law.conditioned(row.x[:, 0]) if lacks.any() else self._no_measurements
        categories = self.categories and self.categories.marginal(free)
        return Predictive(softmax(self.log_joint(row)), law, None, categories)

    def marginal(self, columns: list[int]) -> Predictive:
        """Over these of the user's columns."""
        if not self.categories:
            return replace(self, components=self.components.marginal(np.array(columns)))
        measured = self.categories.levels.measured
        own = np.array([measured.index(j) for j in columns if j in measured])
        law = self.components.marginal(own) if len(own) else self._no_measurements
        return replace(self, components=law, categories=self.categories.marginal(columns))

    @property
    def _no_measurements(self) -> NoMeasurements:
        return NoMeasurements(np.zeros((len(self.weights), 0)))

    def _weights_in(self, group: Array) -> Array:
        return self.weights if self.weights.shape[1] == 1 else self.weights[:, group]


@value
class NoMeasurements:
    """The predictive of no columns at all."""

    mean: Float[Array, "K 0"]
    shaped_by_group = False

    @property
    def covariance(self) -> Float[Array, "K 0 0"]:
        return outer(self.mean)

    def log_prob(self, rows: Rows) -> float:
        return 0.0

    def sample(self, rng: np.random.Generator, counts: Array) -> Float[Array, "N 0"]:
        return self.mean.repeat(counts, 0)

    def of_group(self, group: int) -> NoMeasurements:
        return self
