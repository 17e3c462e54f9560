"""The multivariate Student-t: what a Gauss-Wishart predicts for a new row."""

from __future__ import annotations

from dataclasses import field, replace
from functools import cached_property

import numpy as np
from scipy.special import gammaln

from vgmm_numpyro.data.table import Rows
from vgmm_numpyro.distributions.quadratic import Quadratic
from vgmm_numpyro.support import linalg
from vgmm_numpyro.support.arrays import Array, Float, Int
from vgmm_numpyro.support.diagonal import Diagonal, dense
from vgmm_numpyro.support.values import STATIC, value


@value
class StudentT:
    """One distribution for each component, with precision matrix `root @ root.mT`.

    Each group of rows may move the mean, and multiply the precision by its sharpness.
    """

    dof: Float[Array, " K"]
    mean: Float[Array, "K D"]
    root: Float[Array, "K D D"]
    independent: bool = field(metadata=STATIC)
    """Whether each column is a t of its own."""
    group_offset: Float[Array, "K G D"] = None
    group_sharpness: Float[Array, "K G"] = None
    group_doubt: Float[Array, "K G D"] = None
    """What each group's gaps add to its doubt of each column. Only `of_group` applies it."""

    @property
    def shaped_by_group(self) -> bool:
        return self.group_doubt is not None

    @property
    def covariance(self) -> Float[Array, "K D D"]:
        """Infinite on the diagonal where there are two degrees of freedom or fewer."""
        dof = self.dof[:, None, None]
        return second_moments(dense(self.scale), dof, dof)

    @property
    def variances(self) -> Float[Array, "K D"]:
        return second_moments(linalg.diagonal(self.scale), self.dof[:, None], self.dof[:, None])

    def log_prob(self, rows: Rows) -> Float[Array, "K N"]:
        """The density of the cells that are there."""
        x, dof = rows.x, self.dof[:, None]
        each, law = (self._shape.whitened if self.independent else self._shape.squares)(rows)
        seen = len(x) if law is None else len(x) - (rows.gaps >= 0).sum(-1)
        width = dof / self.sharpness(rows.group)
        power = (dof + (1 if self.independent else seen)) / 2
        peak = self._peaks[:, np.atleast_1d(seen)]
        if self.group_sharpness is not None:
            peak = peak + seen / 2 * np.log(dof / width)
        if law is not None:
            peak = peak + law.log_volume - (len(x) - seen) * np.log(2 * np.pi) / 2
        squares = each * each if self.independent else each[:, None]
        squares *= 1 / width[:, None]
        logs = np.log1p(squares, out=squares)
        logs = logs.sum(1) if self.independent else logs[:, 0]
        logs *= -power
        return np.add(logs, peak, out=logs)

    @cached_property
    def _peaks(self) -> Float[Array, "K D+1"]:
        """The log normaliser for each number of cells seen, but for the gaps' volume."""
        dof, seen = self.dof[:, None], np.arange(self.mean.shape[-1] + 1)
        steps = gammaln((dof + seen) / 2) - gammaln(dof / 2)
        steps = seen * steps[:, 1:2] if self.independent else steps
        return steps + (linalg.log_det(self.root)[:, None] - seen * np.log(dof * np.pi)) / 2

    def completed(self, rows: Rows) -> tuple[Float[Array, "K D N"], Float[Array, "K D N"]]:
        """The mean and variance of each gap given its row's other cells."""
        (x, group, gaps, *_), (residuals, law) = rows, self._shape.residuals(rows)
        assert law is not None
        sharpness = self.sharpness(group)
        dof, spread = self._given(residuals, len(x) - (gaps >= 0).sum(-1), sharpness)
        scale = law.placed(linalg.diagonal(law.covariance), len(x))
        variance = second_moments(scale, (spread / sharpness)[:, None], dof[:, None])
        return self.centres(group) + residuals, variance

    def conditioned(self, row: Float[Array, " D"]) -> StudentT:
        """The distribution of the columns that are NaN in `row`, given the others."""
        free = np.flatnonzero(np.isnan(row))
        residuals, _ = self._shape.residuals(Rows(row[:, None], gaps=free[None]))
        dof, spread = self._given(residuals, np.array([len(row) - len(free)]), 1)
        precision = linalg.submatrix(self._shape.precision, free) * (dof / spread)[..., None]
        mean = (self.mean + residuals[..., 0])[:, free]
        return StudentT(dof[:, 0], mean, linalg.safe_cholesky(precision), self.independent)

    def marginal(self, columns: Int[Array, " C"]) -> StudentT:
        root = linalg.root_of_inverse(linalg.submatrix(self.scale, columns))
        return StudentT(self.dof, self.mean[:, columns], root, self.independent)

    def widened(self, extra: Float[Array, "K D"]) -> StudentT:
        """With each column's scale given the others larger by so many times itself."""
        added = Diagonal(extra / linalg.row_squares(self.root))
        return replace(self, root=linalg.root_of_inverse(self.scale + added))

    def of_group(self, group: int) -> StudentT:
        if self.group_offset is None:
            return self
        mean, sharpness = self.mean + self.group_offset[:, group], self.group_sharpness[:, [group]]
        own = StudentT(self.dof, mean, self.root * sharpness[..., None] ** 0.5, self.independent)
        return own.widened(self.group_doubt[:, group] * sharpness) if self.shaped_by_group else own

    def sample(self, rng: np.random.Generator, counts: Int[Array, " K"]) -> Float[Array, "N D"]:
        """So many draws from each component in turn."""
        draws = rng.standard_normal((counts.sum(), self.mean.shape[-1]))
        for k, rows in enumerate(np.split(draws, counts.cumsum()[:-1])):
            shape = rows.shape if self.independent else (len(rows), 1)
            rows *= np.sqrt(self.dof[k] / rng.chisquare(self.dof[k], shape))
            np.add(rows @ self._colouring[k], self.mean[k], out=rows)
        return draws

    @cached_property
    def _colouring(self) -> Float[Array, "K D D"]:
        return linalg.lower_inverse(self.root)

    @cached_property
    def scale(self) -> Float[Array, "K D D"]:
        return self._colouring.mT @ self._colouring

    @cached_property
    def _shape(self) -> Quadratic:
        return Quadratic(0 * self.dof, self.mean, self.root, group_centre=self.group_offset)

    def centres(self, group: Array) -> Float[Array, "K D #N"]:
        return self._shape.centres(group)

    def sharpness(self, group: Array) -> Float[Array, "#K #N"]:
        return np.ones((1, 1)) if self.group_sharpness is None else self.group_sharpness[:, group]

    def _given(self, residuals: Array, seen: Array, sharpness: Array) -> tuple[Array, Array]:
        """The conditional's degrees of freedom, and those times the growth of its scale, (K, N)."""
        dof = self.dof[:, None] + 0 * seen
        if self.independent:
            return dof, dof
        return dof + seen, dof + sharpness * linalg.squared_lengths(self.root.mT @ residuals)


def second_moments(scale: Array, spread: Array, dof: Array) -> Array:
    """scale * spread / (dof - 2), the second moments of a t."""
    heavy = np.where(scale == 0, 0, np.copysign(np.inf, scale))
    return np.where(dof > 2, scale * spread / np.maximum(dof - 2, 1e-100), heavy)
