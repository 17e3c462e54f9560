"""The multivariate Student-t: what a Gauss-Wishart predicts for a new row."""

from __future__ import annotations

import numpy as np
from jaxtyping import Float, Int

from vgmm_numpyro.arrays import Array, namespace, special
from vgmm_numpyro.families.linalg import log_det, squared_distances
from vgmm_numpyro.values import value


@value
class StudentT:
    """One distribution for each component, with precision matrix `root @ root.mT`."""

    dof: Float[Array, " K"]
    mean: Float[Array, "K D"]
    root: Float[Array, "K D D"]

    def log_prob(self, x: Float[Array, "D N"]) -> Float[Array, "K N"]:
        xp, gammaln = namespace(x, self.dof), special(self.dof).gammaln
        columns, dof = len(x), self.dof[:, None]
        distances = squared_distances(x, self.mean, self.root)
        peak = (
            gammaln((dof + columns) / 2)
            - gammaln(dof / 2)
            + (log_det(self.root)[:, None] - columns * xp.log(dof * np.pi)) / 2
        )
        return peak - (dof + columns) / 2 * xp.log1p(distances / dof)

    def sample(self, rng: np.random.Generator, labels: Int[Array, " N"]) -> Float[Array, "N D"]:
        """One draw from each of the components that `labels` names."""
        dof = self.dof[labels, None]
        draws = rng.standard_normal((len(labels), self.mean.shape[-1]))
        draws *= np.sqrt(dof / rng.chisquare(dof))
        for k, colouring in enumerate(np.linalg.inv(self.root)):
            rows = np.flatnonzero(labels == k)
            draws[rows] = self.mean[k] + draws[rows] @ colouring
        return draws
