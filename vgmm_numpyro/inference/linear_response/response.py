"""The summary as one vector s, and how the posterior responds to a change in it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from vgmm_numpyro.data.table import Rows, Table
from vgmm_numpyro.parts.draws import Chosen
from vgmm_numpyro.parts.interfaces import Learning
from vgmm_numpyro.parts.model import Model
from vgmm_numpyro.parts.summary import Summary
from vgmm_numpyro.support.arrays import Array, Float
from vgmm_numpyro.support.linalg import TINY
from vgmm_numpyro.support.softmax import softmax
from vgmm_numpyro.support.values import copies, for_each_member, map_arrays

_STEP = 1e-5  # of a finite difference, as a share of the rows that a statistic sums
_LEARNING_STEPS = 2
_LEAST_DOUBT = 0.01  # A cell is held as it is, if fewer of its rows than this are in doubt.


class Response:
    """s has each active component's statistics, then each cell's: a group's part of one."""

    def __init__(
        self,
        table: Table,
        prior: Model,
        posterior: Model,
        summary: Summary,
        learning: Learning | None = None,
    ) -> None:
        """What the prior is `learning` responds too."""
        self.learning = learning
        self.table, self.prior, self.posterior, self.summary = table, prior, posterior, summary
        self.joint, self.alive = posterior.log_joint(), summary.active
        self.parts, self.gate = posterior.components.coordinates(table), self.joint.gate
        self.width = self.parts.size + (self.gate.slopes.shape[-1] if self.gate else 0)
        """Of each component's statistics. Those of any gate come last."""
        self.cells = self._cells_in_doubt()
        in_cells = summary.group_count[self.cells] if table.groups else np.zeros(0)
        shared = summary.count[self.alive].repeat(self.width)
        self._counts = np.concatenate([shared, in_cells.repeat(self.parts.group_size)])
        self.size, self.shared_size = len(self._counts), len(shared)
        self._unchanged = self._updated(np.zeros((1, self.size)))

    def has_latents(self, part: Table) -> np.ndarray:
        """Whether each of these rows has hidden values besides its component."""
        kind = self.posterior.components
        always = kind.echoes_latents(replace(part, has_gaps=False))
        return always | (np.isnan(part.values).any(1) & kind.echoes_latents(part))

    def of_rows(
        self, rows: Rows, chosen: Chosen, draws: int, rng: np.random.Generator
    ) -> Iterator[Array]:
        """As `Coordinates.of_rows`, with any gate's features."""
        for own in self.parts.of_rows(rows, chosen, draws, rng):
            yield np.r_[own, self.gate.features(rows.extras)[:, chosen[1]]] if self.gate else own

    def times(self, changes: Float[Array, "B S"]) -> Float[Array, "B S"]:
        """V times each."""
        each = [
            self._slopes(self._coefficients, changes[few])
            for few in self.summary.batches(len(changes))
        ]
        return np.concatenate(each)

    def posteriors(self, changes: Float[Array, "B S"]) -> Model:
        """After each change, followed in a straight line where no parameter has limits."""
        slopes = self._slopes(lambda moved: moved.unconstrained(self.prior), changes)
        free = map_arrays(np.add, self.posterior.unconstrained(self.prior), slopes)
        return self.prior.constrained(free)

    def _slopes(self, function: Callable[[Model], Any], changes: Float[Array, "B S"]) -> Any:
        lengths = np.abs(changes / self._counts).max(1) / _STEP
        moved = self._updated(changes / (lengths[:, None] + TINY))
        ends = function(moved), function(self._unchanged)
        return map_arrays(lambda a, b: (a - b) * for_each_member(lengths, a), *ends)

    def _updated(self, changes: Float[Array, "B S"]) -> Model:
        prior, summary = self.prior, self._changed(changes)
        if self.learning:
            prior = copies(prior, len(changes))
            for _ in range(_LEARNING_STEPS):
                prior = prior.improved(summary, self.posterior, self.learning)
        return prior.updated(summary)

    def _changed(self, changes: Float[Array, "B S"]) -> Summary:
        summary, parts, shape = self.summary, self.parts, (len(changes), len(self.summary.count))
        own, of_cells = np.split(changes, [self.shared_size], 1)
        sums = np.zeros((*shape, self.width))
        by_group = np.zeros((*shape, len(self.table.groups), parts.group_size))
        sums[:, self.alive] = own.reshape(len(changes), -1, self.width)
        by_group[:, *self.cells] = of_cells.reshape(shape[0], len(self.cells[0]), parts.group_size)
        group_count = summary.group_count + by_group[..., 0] if self.table.groups else None
        return replace(
            summary,
            count=summary.count + sums[..., 0],
            statistics=parts.added(summary.statistics, sums[..., : parts.size], by_group),
            group_count=group_count,
            gate_sums=self.gate and summary.gate_sums + sums[..., parts.size :],
        )

    def _coefficients(self, posteriors: Model) -> Float[Array, "B S"]:
        """For each of a batch, the coefficients of ln rho on the statistics."""
        shared, by_group = self.parts.coefficients(posteriors.components)
        weights = posteriors.weights
        log_weights = weights.with_group_axis(weights.expected_log)
        (by_group if weights.by_group else shared[:, :, None])[..., 0] += log_weights
        if gate := weights.gate():
            shared = np.concatenate([shared, gate.slopes], axis=-1)
        both = shared[:, self.alive], by_group[:, *self.cells]
        return np.concatenate([each.reshape(len(each), -1) for each in both], axis=1)

    def _cells_in_doubt(self) -> tuple[np.ndarray, np.ndarray]:
        """Their components and groups."""
        table = self.table
        doubt = np.zeros((len(self.summary.count), len(table.groups)))
        for part in map(table.picked, table.slices(self.summary.mean.size) if table.groups else ()):
            r = softmax(self.joint(part.rows()))
            np.add.at(doubt.T, part.group, (r * (1 - r * ~self.has_latents(part)) * part.copies).T)
        owners, groups = np.nonzero(doubt[self.alive] > _LEAST_DOUBT)
        return self.alive[owners], groups
