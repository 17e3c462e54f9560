"""The multivariate Student-t: what a Gauss-Wishart predicts for a new row."""

from __future__ import annotations

from dataclasses import field, replace
from functools import cached_property

import numpy as np
from jaxtyping import Float, Int
from scipy.special import gammaln

from vgmm_numpyro.arrays import Array
from vgmm_numpyro.families.linalg import (
    diagonal,
    log_det,
    lower_inverse,
    root_of_inverse,
    safe_cholesky,
    squared_lengths,
)
from vgmm_numpyro.families.quadratic import Quadratic
from vgmm_numpyro.values import STATIC, value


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

    @property
    def covariance(self) -> Float[Array, "K D D"]:
        """Infinite on the diagonal where there are two degrees of freedom or fewer."""
        colouring = self._colouring
        return _widened(colouring.mT @ colouring, self.dof[:, None, None], self.dof[:, None, None])

    def log_prob(
        self, x: Float[Array, "D N"], group: Array = None, gaps: Array = None
    ) -> Float[Array, "K N"]:
        """The density of the cells that are there."""
        dof = self.dof[:, None]
        white, law = self._shape.whitened(x, group, gaps)
        seen = len(x) if law is None else len(x) - (gaps >= 0).sum(-1)
        width = dof / self._sharpness(group)
        power = (dof + (1 if self.independent else seen)) / 2
        steps = gammaln((dof + np.arange(len(x) + 1)) / 2) - gammaln(dof / 2)
        peak = seen * steps[:, 1:2] if self.independent else steps[:, np.atleast_1d(seen)]
        peak = peak + (log_det(self.root)[:, None] - seen * np.log(width * np.pi)) / 2
        if law is not None:
            peak += law.log_volume - (len(x) - seen) * np.log(2 * np.pi) / 2
        squares = white * white if self.independent else squared_lengths(white)[:, None]
        squares *= 1 / width[:, None]
        logs = np.log1p(squares, out=squares)
        logs = logs.sum(1) if self.independent else logs[:, 0]
        logs *= -power
        return np.add(logs, peak, out=logs)

    def completed(
        self, x: Float[Array, "D N"], group: Array, gaps: Int[Array, "N M"]
    ) -> tuple[Float[Array, "K D N"], Float[Array, "K D N"]]:
        """The mean and variance of each gap given its row's other cells."""
        residuals, law = self._shape.residuals(x, group, gaps)
        assert law is not None
        sharpness = self._sharpness(group)
        dof, spread = self._given(residuals, len(x) - (gaps >= 0).sum(-1), sharpness)
        scale = law.placed(diagonal(law.covariance), len(x))
        variance = _widened(scale, (spread / sharpness)[:, None], dof[:, None])
        return self._shape.centres(group) + residuals, variance

    def conditioned(self, row: Float[Array, " D"]) -> StudentT:
        """The distribution of the columns that are NaN in `row`, given the others."""
        free = np.flatnonzero(np.isnan(row))
        residuals, _ = self._shape.residuals(row[:, None], gaps=free[None])
        dof, spread = self._given(residuals, np.array([len(row) - len(free)]), 1)
        precision = self._shape.precision[:, free[:, None], free] * (dof / spread)[..., None]
        mean = (self.mean + residuals[..., 0])[:, free]
        return StudentT(dof[:, 0], mean, safe_cholesky(precision), self.independent)

    def marginal(self, columns: Int[Array, " C"]) -> StudentT:
        colouring = self._colouring[..., columns]
        return replace(
            self,
            mean=self.mean[:, columns],
            root=root_of_inverse(colouring.mT @ colouring),
            group_offset=None if self.group_offset is None else self.group_offset[..., columns],
        )

    def widened(self, extra: Float[Array, "K D"]) -> StudentT:
        """With each column's scale given the others larger by so many times itself."""
        colouring, added = self._colouring, extra / (self.root * self.root).sum(-1)
        scale = colouring.mT @ colouring + added[..., None] * np.eye(added.shape[-1])
        return replace(self, root=root_of_inverse(scale))

    def of_group(self, group: int) -> StudentT:
        if self.group_offset is None or self.group_sharpness is None:
            return self
        root = self.root * self.group_sharpness[:, group, None, None] ** 0.5
        return StudentT(self.dof, self.mean + self.group_offset[:, group], root, self.independent)

    def sample(self, rng: np.random.Generator, counts: Int[Array, " K"]) -> Float[Array, "N D"]:
        """So many draws from each component in turn."""
        draws = rng.standard_normal((counts.sum(), self.mean.shape[-1]))
        parts = zip(
            np.split(draws, counts.cumsum()), self.dof, self.mean, self._colouring, strict=False
        )
        for rows, dof, mean, colouring in parts:
            rows *= np.sqrt(
                dof / rng.chisquare(dof, rows.shape if self.independent else (len(rows), 1))
            )
            np.add(rows @ colouring, mean, out=rows)
        return draws

    @cached_property
    def _colouring(self) -> Float[Array, "K D D"]:
        return lower_inverse(self.root)

    @cached_property
    def _shape(self) -> Quadratic:
        return Quadratic(0 * self.dof, self.mean, self.root, group_centre=self.group_offset)

    def _sharpness(self, group: Array) -> Array:
        return 1 if self.group_sharpness is None else self.group_sharpness[:, group]

    def _given(self, residuals: Array, seen: Array, sharpness: Array) -> tuple[Array, Array]:
        """The conditional's degrees of freedom, and those times the growth of its scale, (K, N)."""
        dof = self.dof[:, None] + 0 * seen
        if self.independent:
            return dof, dof
        return dof + seen, dof + sharpness * squared_lengths(self.root.mT @ residuals)


def _widened(scale: Array, spread: Array, dof: Array) -> Array:
    """scale * spread / (dof - 2), the second moments of a t."""
    heavy = np.where(scale == 0, 0, np.copysign(np.inf, scale))
    return np.where(dof > 2, scale * spread / np.maximum(dof - 2, 1e-100), heavy)
