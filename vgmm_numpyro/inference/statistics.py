"""A summary as one vector of statistics, for linear response.

They are each component's moments, then the first moments of each cell: a group's part of a
component. All are taken where the component is white, which keeps them well scaled.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from jaxtyping import Float, Int

from vgmm_numpyro.arrays import Array
from vgmm_numpyro.data.source import Source
from vgmm_numpyro.data.table import row_slices
from vgmm_numpyro.families import expansion
from vgmm_numpyro.families.expansion import pair_indices
from vgmm_numpyro.families.gaps import gaps_in
from vgmm_numpyro.families.linalg import lower_inverse, with_ones
from vgmm_numpyro.families.quadratic import Quadratic
from vgmm_numpyro.families.softmax import softmax
from vgmm_numpyro.inference.kernels import Expanded
from vgmm_numpyro.mixture.belief import Belief
from vgmm_numpyro.mixture.summary import Summary, active

_LEAST_DOUBT = 0.01  # A cell is held as it is, if fewer of its rows than this are in doubt.
_COMPLETIONS, _FEWEST_EACH, _MOST_EACH = 100_000, 3, 200


@dataclass(frozen=True)
class Statistics:
    log_rho: Quadratic
    alive: Int[Array, " A"]
    cells: tuple[Int[Array, " C"], Int[Array, " C"]]
    """Their components and groups."""

    @staticmethod
    def of(source: Source, log_rho: Quadratic, summary: Summary) -> Statistics:
        alive, table = active(summary.count), source.table
        doubt = np.zeros((len(summary.count), table.n_groups))
        for index in row_slices(len(table.values), summary.mean.size) if table.n_groups else ():
            r, (z, weight) = softmax(source.logits(log_rho, index)), source.part(index)
            unsure = r * (1 - r * ~np.isnan(z).any(0)) * weight
            np.add.at(doubt.T, table.picked(index).group, unsure.T)
        owners, groups = np.nonzero(doubt[alive] > _LEAST_DOUBT)
        return Statistics(log_rho, alive, (alive[owners], groups))

    @cached_property
    def owners(self) -> Int[Array, " S"]:
        return self._repeated(self.alive, self.cells[0])

    def counts(self, summary: Summary) -> Float[Array, " S"]:
        """The rows behind each statistic."""
        in_cells = [] if summary.group_count is None else summary.group_count[self.cells]
        return self._repeated(summary.count[self.alive], np.array(in_cells))

    def covariance(self, source: Source, rng: np.random.Generator) -> Float[Array, "S S"]:
        """G: their covariance over the assignments and the gaps."""
        size, n_rows = len(self.owners), len(source.table.values)
        same = self.owners[:, None] == self.owners
        between, within = np.zeros((size, size)), np.zeros((size, size))
        draws = int(np.clip(_COMPLETIONS // n_rows, _FEWEST_EACH, _MOST_EACH))
        draws = draws if source.table.has_gaps else 1
        for index in row_slices(n_rows, max(size * draws // 8, 1)):
            r, weight = softmax(source.logits(self.log_rho, index)), source.part(index)[1]
            values = np.stack(list(self._of_rows(source, index, draws, rng))) * np.sqrt(weight)
            mean = values.mean(0)
            # A row is in one component at a time: r (1 - r) within each, and -r r' between them.
            shared = mean * r[self.owners]
            between -= shared @ shared.T
            for k in self.alive:
                own = np.flatnonzero(self.owners == k)
                noise = (values[:, own] - mean[own]) * np.sqrt(r[k] / max(len(values) - 1, 1))
                block = mean[own] * (r[k] * (1 - r[k])) @ mean[own].T
                within[np.ix_(own, own)] += block + np.tensordot(noise, noise, ([0, 2], [0, 2]))
        return np.where(same, within, between)

    def nudged(self, summary: Summary, steps: Float[Array, "S 1"]) -> Summary:
        """A batch of summaries, each with one statistic moved by its step."""
        (components, columns), size = summary.mean.shape, len(steps)
        place = pair_indices(columns + 1)[2]
        of_moments, of_cells = np.split(
            np.diag(steps[:, 0]), [self._moments_each * len(self.alive)], 1
        )
        lift = np.zeros((components, columns + 1, columns + 1))
        lift[:, 0, 0], lift[:, 1:, 1:] = 1, lower_inverse(self.log_rho.root)
        lift[:, 0, 1:] = self.log_rho.centre - summary.mean
        nudges = np.zeros((size, components, self._moments_each))
        nudges[:, self.alive] = of_moments.reshape(size, len(self.alive), -1)
        moments = lift.mT @ nudges[..., place] @ lift
        moments[..., 0, 0] += summary.count
        moments[..., 1:, 1:] += summary.scatter
        by_group = None
        if summary.group_count is not None:
            by_group = summary.group_sums(summary.mean)[None].repeat(size, axis=0)
            moves = of_cells.reshape(size, len(self.cells[0]), 1, columns + 1)
            by_group[:, *self.cells] += (moves @ lift[self.cells[0]])[..., 0, :]
        return Summary.from_moments(moments, summary.mean, summary.entropy, by_group)

    def coefficients(self, beliefs: Belief) -> Float[Array, "S S"]:
        """For each of a batch, the coefficients of ln rho on the statistics."""
        log_rho, white = beliefs.log_rho(), self.log_rho
        relative = replace(
            log_rho,
            centre=((log_rho.centre - white.centre)[..., None, :] @ white.root)[..., 0, :],
            root=lower_inverse(white.root) @ log_rho.root,
            group_centre=None if white.group_centre is None else log_rho.group_centre @ white.root,
        )
        parts = [Expanded.of(relative).coefficients[:, self.alive]]
        if white.group_peak is not None:
            parts.append(relative.tilt(0, white.group_peak.shape[-1])[:, *self.cells])
        return np.concatenate([part.reshape(len(part), -1) for part in parts], axis=1)

    @property
    def _moments_each(self) -> int:
        return len(pair_indices(self.log_rho.centre.shape[-1] + 1)[0])

    def _repeated(self, by_component: Array, by_cell: Array) -> Array:
        lifted = self.log_rho.centre.shape[-1] + 1
        return np.concatenate([by_component.repeat(self._moments_each), by_cell.repeat(lifted)])

    def _of_rows(
        self, source: Source, index: slice, draws: int, rng: np.random.Generator
    ) -> Iterator[Float[Array, "S N"]]:
        """Each row's statistics, were it in their component, for draws of its gaps."""
        z, group, white = source.part(index)[0], source.table.picked(index).group, self.log_rho
        residuals, law = white.residuals(z, group, gaps_in(z))
        residuals += white.centres(group) - white.centre[..., None]
        for noise in [0] if law is None else law.noise(rng, len(z), draws):
            y = with_ones(white.root.mT @ (residuals + noise))
            pairs = expansion.pairs(y[self.alive])
            cells = y[self.cells[0]] * (
                self.cells[1][:, None, None] == (group if group is not None else 0)
            )
            yield np.concatenate([part.reshape(-1, z.shape[1]) for part in (pairs, cells)])
