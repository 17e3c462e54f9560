"""`vg.Gaussian`: one Gaussian, and the linear maps that go with it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np

from vgmm_numpyro.api.options import require_room
from vgmm_numpyro.data.arguments import finite_array, weighted
from vgmm_numpyro.data.frames import like_input
from vgmm_numpyro.data.reading import as_table
from vgmm_numpyro.data.table import Names, Table, row_slices
from vgmm_numpyro.distributions.moments import Moments
from vgmm_numpyro.errors import InputError
from vgmm_numpyro.parts.prior import Prior
from vgmm_numpyro.support.linalg import EPS, TINY, diagonal, outer, root_of_inverse
from vgmm_numpyro.support.threads import in_threads
from vgmm_numpyro.support.values import read_only

_FULL = Prior()


@dataclass(frozen=True, eq=False)
class Gaussian:
    """N(mean, covariance). If it has `columns`, a frame's are matched to them by name."""

    mean: np.ndarray
    covariance: np.ndarray
    columns: Names | None = None

    def __post_init__(self) -> None:
        mean = np.atleast_1d(finite_array("mean", self.mean))
        covariance = np.atleast_2d(finite_array("covariance", self.covariance))
        if mean.ndim != 1 or covariance.shape != (len(mean), len(mean)):
            raise InputError(
                f"mean must be (D,) and covariance (D, D), not {mean.shape} and {covariance.shape}"
            )
        object.__setattr__(self, "mean", read_only(mean))
        object.__setattr__(self, "covariance", read_only(covariance / 2 + covariance.T / 2))
        if (np.abs(covariance - covariance.T) > 1e-6 * outer(self._deviations)).any():
            raise InputError("covariance must be symmetric")
        if covariance.diagonal().min() < 0 or self._correlations.eigenvalues[0] < -1e-6:
            raise InputError("covariance must be positive semidefinite")

    @staticmethod
    def estimate(x: Any, *, sample_weight: Any = None) -> Gaussian:
        """The maximum-likelihood estimate, whose covariance divides by N."""
        table = weighted(as_table(x), sample_weight)[0]
        count, mean, scatter = moments_of_rows(table)
        return Gaussian(mean, scatter / count, table.names)

    def affine(self, matrix: Any, shift: Any = 0) -> Gaussian:
        """The distribution of `matrix @ x + shift`."""
        matrix, shift = np.atleast_2d(finite_array("matrix", matrix)), finite_array("shift", shift)
        if matrix.shape[1:] != self.mean.shape or shift.shape not in ((), matrix.shape[:1]):
            raise InputError(
                f"matrix must be (M, {len(self.mean)}) and shift (M,), "
                f"not {matrix.shape} and {shift.shape}"
            )
        image = matrix @ self._root
        return Gaussian(matrix @ self.mean + shift, image @ image.T)

    @cached_property
    def principal_axes(self) -> tuple[np.ndarray, np.ndarray]:
        """L and S of covariance = S diag(L) S^T, widest first."""
        # Jacobi rotations keep small variances accurate beside ones in far larger units.
        from scipy.linalg.lapack import dgejsv

        widths, _, axes, work, _, _ = dgejsv(self._root.T, joba=0, jobu=3, jobv=0, jobr=0)
        signs = np.sign(axes[np.abs(axes).argmax(0), np.arange(len(axes))])  # For a unique answer.
        variances = (widths * (work[0] / work[1])) ** 2 * (np.arange(len(axes)) < self.rank)
        return read_only(variances), read_only(axes * signs)

    @cached_property
    def rank(self) -> int:
        """D, less the columns that are constant or a combination of others, to within rounding."""
        return int(_count_above_rounding(self._correlations.eigenvalues))

    @property
    def is_singular(self) -> bool:
        return self.rank < len(self.mean)

    def standardize(self, x: Any) -> Any:
        """Each column less its mean, over its standard deviation. A frame stays a frame."""
        table = self._table(x)
        if not self.covariance.diagonal().all():
            constant = table.column_name(int(self.covariance.diagonal().argmin()))
            raise InputError(f"{constant} has a variance of 0, so it cannot be standardised")
        scores = (table.values - self.mean) / self._deviations
        if self._is_one_row(x):
            return scores[0]
        return like_input(x, table.names, dict(enumerate(scores.T)), whole=False)

    def decorrelate(self, x: Any) -> np.ndarray:
        """S^T (x - mean) for each row: its place along the principal axes, (N, D)."""
        return self.project(x, self.principal_axes[1])

    def whiten(self, x: Any) -> np.ndarray:
        """L^-1/2 S^T (x - mean) for each row, whose covariance is I, (N, D)."""
        self._require_regular()
        return self.project(x, self.whitening)

    def mahalanobis(self, x: Any) -> np.ndarray:
        """The length of each whitened row, which is not squared, (N,)."""
        white = self.project(x, self.precision_root)
        return np.sqrt(np.einsum("...d,...d->...", white, white))

    def project(self, x: Any, matrix: np.ndarray) -> np.ndarray:
        """(x - mean) @ matrix."""
        values = _complete(self._table(x)).values
        result = np.empty((len(values), matrix.shape[1]))
        parts = row_slices(*values.shape)
        list(in_threads(lambda p: np.matmul(values[p] - self.mean, matrix, out=result[p]), parts))
        return result[0] if self._is_one_row(x) else result

    @cached_property
    def whitening(self) -> np.ndarray:
        """S L^-1/2, with 0 for an axis that has no variance."""
        variances, axes = self.principal_axes
        return read_only(axes / np.sqrt(np.where(variances > 0, variances, np.inf)))

    @cached_property
    def precision_root(self) -> np.ndarray:
        """The lower triangular R, where R R^T is the inverse of the covariance."""
        self._require_regular()
        return read_only(root_of_inverse(self.covariance))

    @cached_property
    def _deviations(self) -> np.ndarray:
        return _deviations(self.covariance)

    @cached_property
    def _correlations(self) -> Any:
        """Their eigenvalues and vectors, which no column's unit affects."""
        return np.linalg.eigh(self.covariance / outer(self._deviations))

    @property
    def _root(self) -> np.ndarray:
        values, vectors = self._correlations
        values = values * (np.arange(len(values))[::-1] < self.rank)
        return self._deviations[:, None] * vectors * np.sqrt(values)

    def _require_regular(self) -> None:
        if self.is_singular:
            raise InputError(
                "the covariance is singular: a column is constant or a combination of others, "
                "or it was estimated from no more rows than columns"
            )

    def _is_one_row(self, x: Any) -> bool:
        return len(self.mean) > 1 and np.shape(x) == self.mean.shape

    def _table(self, x: Any) -> Table:
        if self._is_one_row(x):
            x = [[x[name] for name in self.columns] if self.columns and hasattr(x, "keys") else x]
        return as_table(x, self.columns, len(self.mean))


def moments_of_rows(table: Table) -> tuple[float, np.ndarray, np.ndarray]:
    """Their count, mean and scatter. A constant column's scatter is exactly 0."""
    require_room(1, _complete(table), _FULL)
    first = table.values[0].astype(np.float64)

    def of_some(some: slice) -> Moments:
        rows = table.values[some] - first
        copies = np.ones(len(rows)) if table.weights is None else table.weights[some]
        mean = copies @ rows / (count := copies.sum())
        rows -= mean
        if table.weights is not None:
            rows *= np.sqrt(copies[:, None])
        return Moments(count, mean, rows.T @ rows)

    with np.errstate(all="ignore"):
        whole = reduce(Moments.merged, in_threads(of_some, table.slices()))
    squares = whole.scatter.diagonal()
    if (lost := ~np.isfinite(squares) | ((whole.mean != 0) & (squares < TINY / EPS))).any():
        raise InputError(
            f"{table.column_name(int(lost.argmax()))} of x has a spread whose square is beyond "
            "floating point; rescale it"
        )
    return float(whole.weight), first + whole.mean, whole.scatter


def matrix_ranks(covariances: np.ndarray) -> np.ndarray:
    """`Gaussian.rank` for each of a stack."""
    return _count_above_rounding(np.linalg.eigvalsh(covariances / outer(_deviations(covariances))))


def _count_above_rounding(eigenvalues: np.ndarray) -> np.ndarray:
    return np.asarray((eigenvalues > 100 * eigenvalues.shape[-1] * EPS).sum(-1))


def _deviations(covariance: np.ndarray) -> np.ndarray:
    variances = diagonal(covariance)
    return np.sqrt(np.where(variances > 0, variances, 1))


def _complete(table: Table) -> Table:
    if table.has_gaps:
        raise InputError(
            f"x has a missing value (NaN) at {table.first_gap()}; "
            "vg.fit(x, 1) takes such rows, and its impute fills them"
        )
    return table
