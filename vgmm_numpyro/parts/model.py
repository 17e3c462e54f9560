"""A model: weights and components. The prior and the posterior are each one."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import entr

from vgmm_numpyro.data.levels import CODES
from vgmm_numpyro.data.table import Rows, Table, row_slices
from vgmm_numpyro.data.units import Rescaling
from vgmm_numpyro.parts.gate import Gate
from vgmm_numpyro.parts.interfaces import Components, Density, Learning, Weights
from vgmm_numpyro.parts.summary import Summary
from vgmm_numpyro.support.arrays import Array, Float, Int
from vgmm_numpyro.support.linalg import TINY, sum_by_group
from vgmm_numpyro.support.values import map_arrays, take, value


@value
class Model:
    weights: Weights
    components: Components

    @property
    def parts(self) -> tuple[Any, Any]:
        return self.weights, self.components

    @property
    def group_means(self) -> Any:
        """The posterior of each group's own means, if they vary."""
        return getattr(self.components.measured, "group_means", None) or None

    def updated(self, summary: Summary) -> Model:
        """The best posterior under this prior, for the assignments behind `summary`."""
        return Model(self.weights.updated(summary), self.components.updated(summary))

    def kl(self, other: Model) -> Float[Array, "*batch"]:
        return self.weights.kl(other.weights) + self.components.kl(other.components)

    def log_joint(self) -> LogJoint:
        """ln rho of PRML 10.46, whose softmax is the best q(z_n) under this posterior."""
        log_weights = self.weights.with_group_axis(self.weights.expected_log)
        return LogJoint(log_weights, self.components.density(), self.weights.gate())

    def improved(self, summary: Summary, posterior: Model, learning: Learning) -> Model:
        """One step of empirical Bayes for this prior. `posterior` made `summary`."""
        return Model(
            self.weights.improved(summary, posterior.weights, learning),
            self.components.improved(summary, posterior.components, learning),
        )

    @property
    def exchangeable(self) -> bool:
        return self.weights.exchangeable and self.components.exchangeable

    def rescaled(self, change: Rescaling) -> Model:
        return replace(self, components=self.components.rescaled(change))

    def unconstrained(self, prior: Model) -> dict[str, Array]:
        free = self.weights.unconstrained(prior.weights)
        return free | self.components.unconstrained(prior.components)

    def constrained(self, free: dict[str, Array]) -> Model:
        return Model(self.weights.constrained(free), self.components.constrained(free))

    def relabelled(self, order: Int[Array, " K"]) -> Model:
        """The same posterior with its components in this order, if its prior is exchangeable."""
        return Model(self.weights.relabelled(order), take(self.components, order))

    def summarise(self, table: Table, responsibilities: Float[Array, "N K"]) -> Summary:
        """Of this process's rows, shared as given. A row with no shares is left out."""
        (n_rows, size), groups = responsibilities.shape, len(table.groups)
        gate = self.weights.gate()

        def of_few(index: slice) -> Summary:
            part, r = table.picked(index), np.array(responsibilities[index].T, float, order="C")
            r /= r.sum(0) + TINY
            shares = r * part.copies
            by_group = (
                sum_by_group(shares[..., None], part.group, groups)[..., 0] if groups else None
            )
            statistics = self.components.statistics(part, shares)
            gate_sums = gate and shares @ gate.features(part.scaled_extras()).T
            return Summary(shares.sum(1), entr(r) @ part.copies, statistics, by_group, gate_sums)

        slices = row_slices(
            n_rows, size * (table.width + 1), max(groups, self.components.rows_at_a_time)
        )
        return Summary.of_all(map(of_few, slices))

    def empty_summary(self, size: int, columns: int, groups: int) -> Summary:
        """The summary of no rows, under which the posterior is the prior."""
        table = Table(np.zeros((1, columns)), None, group=np.zeros(1, int), groups=(0,) * groups)
        covariates = self.weights.covariates | self.components.covariates
        extras = {keyword: np.zeros((1, len(each))) for keyword, each in covariates.items()}
        if categories := self.components.categories:
            extras[CODES] = np.zeros((1, len(categories.levels.sizes)), int)
            table = replace(table, levels=categories.levels)
        table = replace(table, extras=extras, covariates=covariates)
        summary = self.weights.expanded(self.summarise(table, np.zeros((1, size))))
        return map_arrays(np.zeros_like, summary)


@value
class LogJoint:
    """ln p(row, component) as a function of rows, under a posterior's mean or under a draw."""

    log_weights: Float[Array, "*batch K G"]
    """G is 1 unless they vary by group."""
    density: Density
    gate: Gate | None = None

    @property
    def varies(self) -> bool:
        return bool(self.log_weights.shape[-1] > 1)

    def __call__(self, rows: Rows) -> Float[Array, "*batch K N"]:
        log_weights = self.log_weights[..., rows.group] if self.varies else self.log_weights
        logits = self.density(rows) + (self.gate(rows) if self.gate else log_weights)
        return logits if rows.allowed is None else np.where(rows.allowed, logits, -np.inf)

    def total(self, summary: Summary) -> Float[Array, "*batch J K"]:
        """The sum over the rows of the summary's component j, were they all in component k.

        Without an expansion, it leaves out a gate's normaliser.
        """
        counts = summary.group_count if self.varies else summary.count[:, None]
        total = self.density.total(summary) + self.log_weights @ counts.T
        if self.gate:
            total += self.gate.slopes @ summary.gate_sums.T
        if self.gate and summary.expansion:
            normaliser = self.gate.normaliser_by(summary.expansion)[..., None, None]
            total -= normaliser * summary.count / summary.count.sum()
        return total.mT
