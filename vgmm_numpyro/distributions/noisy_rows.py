"""Rows that are a component's true values plus Gaussian errors of known covariance."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from itertools import chain
from typing import Any

import numpy as np
from scipy.special import gammaln

from vgmm_numpyro.data.table import ERRORS, Rows
from vgmm_numpyro.distributions.student_t import StudentT, second_moments
from vgmm_numpyro.support.arrays import Array, Bool, Float, namespace
from vgmm_numpyro.support.diagonal import Diagonal, dense
from vgmm_numpyro.support.linalg import EPS, diagonal, log_det, lower_inverse, safe_cholesky
from vgmm_numpyro.support.values import value

MOST_BY_ENTRY = 10
"""Larger matrices go to LAPACK, one at a time."""

Entries = list[list[Array]]
"""A symmetric matrix for each of many, as an array for each entry. XLA can fuse work on those."""


class Convolution:
    """For each component and row, T: the covariance plus the errors', over the row's cells.

    Each T is C blocks of size B: one whole block, or if it is diagonal, D of size 1.
    """

    def __init__(
        self,
        covariance: Float[Array, "*batch K D D"],
        errors: Array,
        seen: Bool[Array, "D N"] | None,
        stretch: Float[Array, "K 1 N"] | None = None,
    ) -> None:
        """`errors` is as `Rows` has them. `stretch` multiplies the covariance, row by row."""
        self.xp = xp = namespace(errors, diagonal(covariance))
        self.size = size = block_size(isinstance(covariance, Diagonal), errors.shape[:-1])
        own = (
            diagonal(covariance)[..., None, None]
            if size == 1
            else dense(covariance)[..., None, :, :]
        )
        there = [] if seen is None else self._in_blocks(seen)
        self.seen: Array = sum(there) if there else np.full((len(errors) // size, 1), size)
        """How many cells each block has, (C, N)."""

        def entry(i: int, j: int) -> Array:
            total = own[..., i, j, None] if stretch is None else own[..., i, j, None] * stretch
            if errors.ndim == 3 or i == j:
                total = total + (errors[i, j] if errors.ndim == 3 else errors[i::size])
            return xp.where(there[i] & there[j], total, i == j) if there else total

        self.inverse, self.log_dets = _inverted(_symmetric(entry, size), xp)
        if there:
            self.inverse = _symmetric(lambda i, j: self.inverse[i][j] * there[i] * there[j], size)

    def solved(self, vectors: Float[Array, "... K D N"]) -> Float[Array, "... K D N"]:
        return self.xp.concatenate(self._times(self._in_blocks(vectors)), axis=-2)

    def squares(self, vectors: Float[Array, "... K D N"]) -> Float[Array, "... K C N"]:
        """Each block's part of v^T T^-1 v."""
        cells = self._in_blocks(vectors)
        return _dot(cells, self._times(cells))

    def trace_with(self, variances: Float[Array, " D"]) -> Float[Array, "*batch K C N"]:
        """Each block's part of the trace of T^-1 times a diagonal matrix."""
        return _dot(self._diagonal, self._in_blocks(variances[:, None]))

    def summed(self, shares: Float[Array, "*batch K N"], noise: Float[Array, " D"]) -> Array:
        """The weighted sum of T^-1 - T^-1 diag(noise) T^-1."""
        xp, inverse, own = self.xp, self.inverse, self._in_blocks(noise[:, None])
        rounded = [
            [each * factor for each, factor in zip(line, own, strict=True)] for line in inverse
        ]
        total = _symmetric(
            lambda i, j: xp.vecdot(
                inverse[i][j] - _dot(rounded[i], inverse[j]), shares[..., None, :]
            ),
            self.size,
        )
        whole = xp.stack([xp.concatenate(line, axis=-1) for line in total], axis=-2)
        return whole if self.size > 1 else Diagonal(whole[..., 0, :])

    def explained(self, covariance: Float[Array, "K D D"]) -> Float[Array, "K D N"]:
        """The diagonal of covariance T^-1 covariance."""
        if self.size == 1:
            return diagonal(covariance)[..., None] ** 2 * self.inverse[0][0]
        lines = dense(covariance).swapaxes(0, 1)[..., None]
        return np.concatenate([self.squares(line) for line in lines], axis=1)

    @property
    def _diagonal(self) -> list[Array]:
        return [line[j] for j, line in enumerate(self.inverse)]

    def _times(self, cells: list[Array]) -> list[Array]:
        return [_dot(line, cells) for line in self.inverse]

    def _in_blocks(self, cells: Float[Array, "... D N"]) -> list[Float[Array, "... C N"]]:
        return [cells[..., j :: self.size, :] for j in range(self.size)]


def block_size(uncorrelated: bool, shape: tuple[int, ...]) -> int:
    """B, for components that may be uncorrelated, and errors of this shape in each row."""
    return 1 if uncorrelated and len(shape) == 1 else shape[0]


def _symmetric(entry: Callable[[int, int], Array], size: int) -> Entries:
    lower = [[entry(i, j) for j in range(i + 1)] for i in range(size)]
    return [[lower[max(i, j)][min(i, j)] for j in range(size)] for i in range(size)]


def _dot(first: list[Array], second: list[Array]) -> Array:
    return reduce(operator.add, map(operator.mul, first, second, strict=True))


def _inverted(matrix: Entries, xp: Any) -> tuple[Entries, Array]:
    """With its log determinant. A small one grows by a row and a column at a time."""
    if (size := len(matrix)) > MOST_BY_ENTRY:
        whole = xp.stack(xp.broadcast_arrays(*chain(*matrix)), axis=-1)
        root = safe_cholesky(whole.reshape(*whole.shape[:-1], size, size))
        whole = (whitening := lower_inverse(root)).mT @ whitening
        return _symmetric(lambda i, j: whole[..., i, j], size), log_det(root)
    if size == 1:
        return [[1 / matrix[0][0]]], xp.log(matrix[0][0])
    *edge, corner = matrix[-1]
    inverse, logs = _inverted([line[:-1] for line in matrix[:-1]], xp)
    slopes = [_dot(line, edge) for line in inverse]
    left = corner * (1 + 4 * size * EPS) - _dot(slopes, edge)  # As in `safe_cholesky`.
    last = [slope * (-1 / left) for slope in slopes] + [1 / left]

    def entry(i: int, j: int) -> Array:
        return last[j] if i == size - 1 else inverse[i][j] - slopes[i] * last[j]

    return _symmetric(entry, size), logs + xp.log(left)


def drawn_errors(errors: Array, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """(*shape, D, N) draws of errors that are as `Rows` has them."""
    white = rng.standard_normal((*shape, *errors.shape[-2:]))
    if errors.ndim == 2:
        return white * np.sqrt(errors)
    variances, axes = np.linalg.eigh(np.moveaxis(errors, -1, 0))  # They may be singular.
    return np.einsum("nab,...bn->...an", axes * np.sqrt(abs(variances))[:, None], white)


@value
class NoisyStudentT:
    """The predictive of a row with errors: a Student-t whose scale has their covariance added."""

    true: StudentT

    @property
    def shaped_by_group(self) -> bool:
        return self.true.shaped_by_group

    def of_group(self, group: int) -> NoisyStudentT:
        return replace(self, true=self.true.of_group(group))

    def log_prob(self, rows: Rows) -> Float[Array, "K N"]:
        total, _, squares, seen = self._measured(rows)
        dof = self.true.dof[:, None, None]
        each = gammaln((dof + seen) / 2) - gammaln(dof / 2) - seen * np.log(dof * np.pi) / 2
        each = each - (dof + seen) / 2 * np.log1p(squares / dof)
        return each.sum(1) - total.log_dets.sum(1) / 2

    def completed(self, rows: Rows) -> tuple[Float[Array, "K D N"], Float[Array, "K D N"]]:
        """The mean and variance of each cell's true value."""
        true, (total, residuals, squares, seen) = self.true, self._measured(rows)
        stretch, dof = self._stretch(rows), true.dof[:, None, None]
        left = diagonal(true.scale)[..., None] - stretch * total.explained(true.scale)
        variances = second_moments(stretch * np.maximum(left, 0), dof + squares, dof + seen)
        return true.centres(rows.group) + stretch * (
            true.scale @ total.solved(residuals)
        ), variances

    def _stretch(self, rows: Rows) -> Float[Array, "K 1 #N"]:
        return np.ones((len(self.true.dof), 1, 1)) / self.true.sharpness(rows.group)[..., None, :]

    def _measured(self, rows: Rows) -> tuple[Convolution, Array, Array, Array]:
        """With the residuals, and the squared distance and the cells of each independent t."""
        seen = None if rows.gaps is None else ~np.isnan(rows.x)
        total = Convolution(self.true.scale, rows.extras[ERRORS], seen, self._stretch(rows))
        residuals = np.nan_to_num(rows.x) - self.true.centres(rows.group)
        both = total.squares(residuals), total.seen
        squares, cells = both if self.true.independent else (a.sum(-2, keepdims=True) for a in both)
        return total, residuals, squares, cells
