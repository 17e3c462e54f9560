"""The multivariate Student-t: what a Gauss-Wishart predicts for a new row."""

from __future__ import annotations

from dataclasses import field, replace

import numpy as np
from jaxtyping import Float, Int

from vgmm_numpyro.arrays import Array, namespace, special
from vgmm_numpyro.families.linalg import diagonal, inverse, log_det, lower_inverse, safe_cholesky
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
        colouring = lower_inverse(self.root)
        return _widened(colouring.mT @ colouring, self.dof[:, None, None], self.dof[:, None, None])

    def log_prob(
        self, x: Float[Array, "D N"], group: Array = None, gaps: Array = None
    ) -> Float[Array, "K N"]:
        """The density of the cells that are there."""
        xp, gammaln, dof = namespace(x, self.dof), special(self.dof).gammaln, self.dof[:, None]
        squares, law = self._shape.squares(x, group, gaps)
        seen = len(x) if law is None else len(x) - (gaps >= 0).sum(-1)
        width = dof / self._sharpness(group)
        factors, power = (seen, (dof + 1) / 2) if self.independent else (1, (dof + seen) / 2)
        peak = factors * (gammaln(power) - gammaln(dof / 2))
        peak = peak + (log_det(self.root)[:, None] - seen * xp.log(width * np.pi)) / 2
        if law is not None:
            peak += law.log_volume - (len(x) - seen) * np.log(2 * np.pi) / 2
        if self.independent:
            return peak - power * xp.log1p(squares / width[:, None]).sum(-2)
        return peak - power * xp.log1p(squares.sum(-2) / width)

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
        colouring = lower_inverse(self.root)[..., columns]
        return replace(
            self,
            mean=self.mean[:, columns],
            root=safe_cholesky(inverse(colouring.mT @ colouring)),
            group_offset=None if self.group_offset is None else self.group_offset[..., columns],
        )

    def widened(self, extra: Float[Array, "K D"]) -> StudentT:
        """With each column's scale given the others larger by so many times itself."""
        colouring, added = lower_inverse(self.root), extra / (self.root * self.root).sum(-1)
        scale = colouring.mT @ colouring + added[..., None] * np.eye(added.shape[-1])
        return replace(self, root=safe_cholesky(inverse(scale)))

    def of_group(self, group: int) -> StudentT:
        if self.group_offset is None or self.group_sharpness is None:
            return self
        root = self.root * self.group_sharpness[:, group, None, None] ** 0.5
        return StudentT(self.dof, self.mean + self.group_offset[:, group], root, self.independent)

    def sample(self, rng: np.random.Generator, labels: Int[Array, " N"]) -> Float[Array, "N D"]:
        """One draw from each of the components that `labels` names."""
        dof = self.dof[labels, None]
        draws = rng.standard_normal((len(labels), self.mean.shape[-1]))
        draws *= np.sqrt(dof / rng.chisquare(dof, draws.shape if self.independent else None))
        for k, colouring in enumerate(np.linalg.inv(self.root)):
            rows = np.flatnonzero(labels == k)
            draws[rows] = self.mean[k] + draws[rows] @ colouring
        return draws

    @property
    def _shape(self) -> Quadratic:
        return Quadratic(0 * self.dof, self.mean, self.root, group_centre=self.group_offset)

    def _sharpness(self, group: Array) -> Array:
        return 1 if self.group_sharpness is None else self.group_sharpness[:, group]

    def _given(self, residuals: Array, seen: Array, sharpness: Array) -> tuple[Array, Array]:
        """The conditional's degrees of freedom, and those times the growth of its scale, (K, N)."""
        dof = self.dof[:, None] + 0 * seen
        if self.independent:
            return dof, dof
        return dof + seen, dof + sharpness * ((self.root.mT @ residuals) ** 2).sum(-2)


def _widened(scale: Array, spread: Array, dof: Array) -> Array:
    """scale * spread / (dof - 2), the second moments of a t."""
    heavy = np.where(scale == 0, 0, np.copysign(np.inf, scale))
    return np.where(dof > 2, scale * spread / np.maximum(dof - 2, 1e-100), heavy)
