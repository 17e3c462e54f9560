"""G: the covariance of the summary, over the assignments and the rows' hidden values.

Each row is in one *state*: a component, with one draw of any hidden values. G sums each row's
covariance over its states, so a product with it is one pass over the rows that are in doubt.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from vgmm_numpyro.data.table import row_slices
from vgmm_numpyro.inference.linear_response.response import Response
from vgmm_numpyro.support.arrays import Array, Float, Int
from vgmm_numpyro.support.softmax import softmax

_LEAST_CHANCE = 1e-5
_COMPLETIONS, _FEWEST_EACH, _MOST_EACH = 100_000, 3, 200
_MOST_KEPT_CELLS = 2**25  # Blocks beyond these are made again for each product.


class _States(NamedTuple):
    """The M states of a block of rows, one component's after another's."""

    vectors: list[Float[Array, "m A"]]
    """What each state adds to its component's statistics."""
    in_cells: Any
    """What it adds to these `places` in s, as a sparse matrix."""
    places: Int[Array, " C"]
    row: Int[Array, " M"]
    chances: Any
    """Sparse, (rows, M)."""
    mass: Float[Array, " M"]
    """Each one's chance, times its row's weight."""


class Doubt:
    def __init__(self, response: Response, rng: np.random.Generator) -> None:
        self.response, self.seed, table = response, int(rng.integers(2**31)), response.table
        hidden, doubtful = np.zeros((2, table.n_rows), bool)
        for index in table.slices(response.summary.mean.size):
            hidden[index] = response.has_latents(part := table.picked(index))
            doubtful[index] = (self._chances(part.rows()) > 0).sum(0) > 1
        each = int(np.clip(_COMPLETIONS // max(int(hidden.sum()), 1), _FEWEST_EACH, _MOST_EACH))
        self._blocks = [*self._split(hidden, each), *self._split(doubtful & ~hidden, 1)]
        self._kept, self._room = dict[int, _States](), _MOST_KEPT_CELLS

    def times(self, vectors: Float[Array, "B S"]) -> Float[Array, "B S"]:
        """G times each."""
        columns = np.ascontiguousarray(vectors.T)
        shared = self._by_component(columns)

        def products(states: _States) -> Array:
            each = [a @ b for a, b in zip(states.vectors, shared, strict=True)]
            return np.concatenate(each) + states.in_cells @ columns[states.places]

        return self._summed(products, len(vectors))

    def draws(self, count: int, rng: np.random.Generator) -> Float[Array, "B S"]:
        """From N(0, G)."""

        def noise(states: _States) -> Array:
            return rng.standard_normal((len(states.mass), count)) / np.sqrt(states.mass)[:, None]

        return self._summed(noise, count)

    def _summed(self, of_states: Callable[[_States], Array], count: int) -> Float[Array, "B S"]:
        """The covariance of each row's statistics with these (M, B) numbers, summed."""
        total = np.zeros((self.response.size, count))
        for states in map(self._states, range(len(self._blocks))):
            numbers = of_states(states)
            numbers -= (states.chances @ numbers)[states.row]
            numbers *= states.mass[:, None]
            total[states.places] += states.in_cells.T @ numbers
            parts = np.split(numbers, np.cumsum([len(each) for each in states.vectors[:-1]]))
            for own, vectors, part in zip(
                self._by_component(total), states.vectors, parts, strict=True
            ):
                own += vectors.T @ part
        return total.T

    def _by_component(self, columns: Float[Array, "S B"]) -> Float[Array, "K A B"]:
        return columns[: self.response.shared_size].reshape(-1, self.response.width, len(columns.T))

    def _chances(self, rows: Any) -> Float[Array, "K N"]:
        """Of the active components. Negligible ones are 0."""
        chances = softmax(self.response.joint(rows)[self.response.alive])
        return np.where(chances > _LEAST_CHANCE, chances, 0)

    def _split(self, chosen: np.ndarray, draws: int) -> Iterator[tuple[np.ndarray, int]]:
        """Into blocks of few groups each, so that each touches little of s."""
        rows, response = np.flatnonzero(chosen), self.response
        if response.table.groups:
            rows = rows[response.table.group[rows].argsort(kind="stable")]
        cells = draws * len(response.summary.count) * max(response.width // 16, 64)
        return ((rows[index], draws) for index in row_slices(len(rows), cells, least=1))

    def _states(self, block: int) -> _States:
        if block in self._kept:
            return self._kept[block]
        states = self._made(*self._blocks[block], np.random.default_rng([self.seed, block]))
        self._room -= len(states.mass) * (self.response.width + 8) + 2 * states.in_cells.nnz
        if self._room > 0:
            self._kept[block] = states
        return states

    def _made(self, index: np.ndarray, draws: int, rng: np.random.Generator) -> _States:
        response, part = self.response, self.response.table.picked(index)
        chances = self._chances(rows := part.rows())
        owner, row = np.nonzero(chances)
        chance = (chances / chances.sum(0))[owner, row] / draws
        each = list(response.of_rows(rows, (response.alive[owner], row), draws, rng))
        vectors = each[0]
        if draws > 1:  # With Bessel's correction.
            mean = (vectors := np.stack(each, axis=-1)).mean(-1, keepdims=True)
            vectors = (mean + (vectors - mean) / (1 - 1 / draws) ** 0.5).reshape(len(mean), -1)
        vectors, (owner, row, chance) = vectors.T, (a.repeat(draws) for a in (owner, row, chance))
        group = part.group[row] if part.groups else 0 * row
        return _States(
            np.split(vectors, np.searchsorted(owner, range(1, len(chances)))),
            *self._in_cells(vectors, response.alive[owner], group),
            row,
            csr_array((chance, (row, np.arange(len(row))))),
            chance * part.copies[row],
        )

    def _in_cells(self, vectors: Array, component: Array, group: Array) -> tuple[Any, Array]:
        response, width = self.response, self.response.parts.group_size
        groups = len(response.table.groups)
        keys, own = response.cells[0] * groups + response.cells[1], component * groups + group
        (inside,) = np.nonzero(np.isin(own, keys))
        cells, cell = np.unique(np.searchsorted(keys, own[inside]), return_inverse=True)
        columns, places = ((a[:, None] * width + np.arange(width)).ravel() for a in (cell, cells))
        entries = vectors[inside, :width].ravel(), (inside.repeat(width), columns)
        return csr_array(entries, (len(vectors), len(places))), response.shared_size + places
