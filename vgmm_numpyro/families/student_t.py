"""The multivariate Student-t: what a Gauss-Wishart predicts for a new row."""

from __future__ import annotations

from dataclasses import field

import numpy as np
from jaxtyping import Float, Int

from vgmm_numpyro.arrays import Array, namespace, special
from vgmm_numpyro.families.linalg import log_det, whitened_squares
from vgmm_numpyro.values import STATIC, value


@value
class StudentT:
    """One distribution for each component, with precision matrix `root @ root.mT`."""

    dof: Float[Array, " K"]
    mean: Float[Array, "K D"]
    root: Float[Array, "K D D"]
    independent: bool = field(metadata=STATIC)
    """Whether each column is a t of its own."""

    def log_prob(self, x: Float[Array, "D N"]) -> Float[Array, "K N"]:
        xp, gammaln = namespace(x, self.dof), special(self.dof).gammaln
        squares = whitened_squares(x, self.mean, self.root)
        if not self.independent:
            squares = squares.sum(-2, keepdims=True)
        factors, dof = squares.shape[-2], self.dof[:, None]
        power = (dof + len(x) // factors) / 2
        peak = factors * (gammaln(power) - gammaln(dof / 2))
        peak += (log_det(self.root)[:, None] - len(x) * xp.log(dof * np.pi)) / 2
        return peak - power * xp.log1p(squares / dof[..., None]).sum(-2)

    def sample(self, rng: np.random.Generator, labels: Int[Array, " N"]) -> Float[Array, "N D"]:
        """One draw from each of the components that `labels` names."""
        dof = self.dof[labels, None]
        draws = rng.standard_normal((len(labels), self.mean.shape[-1]))
        draws *= np.sqrt(dof / rng.chisquare(dof, draws.shape if self.independent else None))
        for k, colouring in enumerate(np.linalg.inv(self.root)):
            rows = np.flatnonzero(labels == k)
            draws[rows] = self.mean[k] + draws[rows] @ colouring
        return draws
