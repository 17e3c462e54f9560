"""The linear-response correction (Giordano, Broderick and Jordan, 2015).

Mean-field VB holds the assignments fixed, and so ignores how uncertain their summary s is. Given
the parameters, s has covariance G. A change in s moves the logits' coefficients by V, which moves s
again. Summing those echoes gives s the covariance (I - G V)^-1 G. Drawing s from that, and then the
parameters from q given s, has the linear-response covariance, and cannot leave their supports.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from vgmm_numpyro.data.table import Table
from vgmm_numpyro.errors import InputError
from vgmm_numpyro.parts.model import Model
from vgmm_numpyro.parts.summary import Summary
from vgmm_numpyro.support.arrays import Array, Float
from vgmm_numpyro.support.softmax import softmax
from vgmm_numpyro.support.values import map_arrays

MOST_STATISTICS = 3000
_STEP = 1e-4
# A flat direction, as between two copies of one component, would otherwise echo without end.
_STRONGEST_ECHO = 0.999
_MOST_NUDGED_CELLS = 2**26
_LEAST_DOUBT = 0.01  # A cell is held as it is, if fewer of its rows than this are in doubt.
_COMPLETIONS, _FEWEST_EACH, _MOST_EACH = 100_000, 3, 200


class TooLarge(InputError):
    """The fit has too many statistics for linear response."""


def responding(
    table: Table,
    prior: Model,
    posterior: Model,
    summary: Summary,
    count: int,
    rng: np.random.Generator,
) -> Model:
    """`count` posteriors, each for a plausible summary. Empty components have nothing to vary."""
    vector = _Vector(table, posterior, summary)
    size, by_group = len(vector.owners), len(summary.count) * len(table.groups) * table.n_columns
    if size > MOST_STATISTICS or size * by_group > _MOST_NUDGED_CELLS:
        raise TooLarge(
            f"linear response is limited to {MOST_STATISTICS:,} statistics, or fewer among "
            f'thousands of groups, and this fit has {size:,}; pass uncertainty="mean_field"'
        )
    steps = _STEP * vector.counts[:, None]
    above, below = (prior.updated(vector.nudged(sign * steps)) for sign in (1, -1))
    response = (vector.coefficients(above) - vector.coefficients(below)) / (2 * steps)

    variances, axes = np.linalg.eigh(vector.covariance(rng))
    root = axes * np.sqrt(np.maximum(variances, 0))
    echoes, axes = np.linalg.eigh(root.T @ (response + response.T) @ root / 2)
    root = root @ axes / np.sqrt(1 - np.minimum(echoes, _STRONGEST_ECHO))
    changes = rng.standard_normal((count, size)) @ (root / (2 * steps)).T
    free = (each.unconstrained(prior) for each in (posterior, above, below))
    return prior.constrained(
        map_arrays(lambda at, a, b: at + np.tensordot(changes, a - b, 1), *free)
    )


class _Vector:
    """s: each active component's statistics, then each cell's, a group's part of a component."""

    def __init__(self, table: Table, posterior: Model, summary: Summary) -> None:
        self.table, self.summary, self.joint = table, summary, posterior.log_joint()
        self.parts, self.alive = posterior.components.coordinates(table), summary.active
        self.hidden = posterior.components.has_latents(table)
        always_hidden = posterior.components.has_latents(replace(table, has_gaps=False))
        doubt = np.zeros((len(summary.count), len(table.groups)))
        for part in map(table.picked, table.slices(summary.mean.size) if table.groups else ()):
            r = softmax(self.joint(part.rows()))
            known = ~(np.isnan(part.values).any(1) | always_hidden)
            np.add.at(doubt.T, part.group, (r * (1 - r * known) * part.copies).T)
        owners, groups = np.nonzero(doubt[self.alive] > _LEAST_DOUBT)
        self.cells = self.alive[owners], groups
        self.owners = self._repeated(self.alive, self.cells[0])
        in_cells = summary.group_count[self.cells] if table.groups else np.zeros(0)
        self.counts = self._repeated(summary.count[self.alive], in_cells)

    def covariance(self, rng: np.random.Generator) -> Float[Array, "S S"]:
        """G: over the assignments and the rows' hidden values."""
        size, owners = len(self.owners), self.owners
        between, within = np.zeros((size, size)), np.zeros((size, size))
        draws = (
            int(np.clip(_COMPLETIONS // self.table.n_rows, _FEWEST_EACH, _MOST_EACH))
            if self.hidden
            else 1
        )
        for part in map(self.table.picked, self.table.slices(max(size * draws // 8, 1))):
            r = softmax(self.joint(rows := part.rows()))
            each = self.parts.of_rows(rows, draws, rng)
            values = np.stack([self._of_rows(a, part) for a in each]) * np.sqrt(part.copies)
            mean = values.mean(0)
            # A row is in one component at a time: r (1 - r) within each, and -r r' between them.
            shared = mean * r[owners]
            between -= shared @ shared.T
            for k in self.alive:
                own = np.flatnonzero(owners == k)
                noise = (values[:, own] - mean[own]) * np.sqrt(r[k] / max(len(values) - 1, 1))
                block = mean[own] * (r[k] * (1 - r[k])) @ mean[own].T
                within[np.ix_(own, own)] += block + np.tensordot(noise, noise, ([0, 2], [0, 2]))
        return np.where(owners[:, None] == owners, within, between)

    def nudged(self, steps: Float[Array, "S 1"]) -> Summary:
        """A batch of summaries, each with one statistic moved by its step."""
        summary, parts, shape = self.summary, self.parts, (len(steps), len(self.summary.count))
        own, of_cells = np.split(np.diag(steps[:, 0]), [parts.size * len(self.alive)], 1)
        sums = np.zeros((*shape, parts.size))
        by_group = np.zeros((*shape, len(self.table.groups), parts.group_size))
        sums[:, self.alive] = own.reshape(len(steps), -1, parts.size)
        by_group[:, *self.cells] = of_cells.reshape(
            len(steps), len(self.cells[0]), parts.group_size
        )
        group_count = summary.group_count + by_group[..., 0] if self.table.groups else None
        statistics = parts.added(summary.statistics, sums, by_group)
        return Summary(summary.count + sums[..., 0], summary.entropy, statistics, group_count)

    def coefficients(self, posteriors: Model) -> Float[Array, "S S"]:
        """For each of a batch, the coefficients of ln rho on the statistics."""
        shared, by_group = self.parts.coefficients(posteriors.components)
        weights = posteriors.weights
        log_weights = weights.with_group_axis(weights.expected_log)
        (by_group if weights.by_group else shared[:, :, None])[..., 0] += log_weights
        both = shared[:, self.alive], by_group[:, *self.cells]
        return np.concatenate([each.reshape(len(each), -1) for each in both], axis=1)

    def _of_rows(self, vectors: Float[Array, "K A N"], part: Table) -> Float[Array, "S N"]:
        members = self.cells[1][:, None, None] == (part.group if part.groups else 0)
        both = vectors[self.alive], vectors[self.cells[0], : self.parts.group_size] * members
        return np.concatenate([each.reshape(-1, len(part.values)) for each in both])

    def _repeated(self, by_component: Array, by_cell: Array) -> Array:
        return np.concatenate(
            [by_component.repeat(self.parts.size), by_cell.repeat(self.parts.group_size)]
        )
