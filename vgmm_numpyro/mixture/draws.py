"""Draws of the mixture's parameters, whichever method made them."""

from __future__ import annotations

import math

import numpy as np
from jaxtyping import Float
from scipy.optimize import linear_sum_assignment

from vgmm_numpyro.arrays import Array
from vgmm_numpyro.families.linalg import TINY, log_det, lower_inverse
from vgmm_numpyro.families.quadratic import Quadratic
from vgmm_numpyro.mixture.belief import Belief
from vgmm_numpyro.mixture.summary import Summary
from vgmm_numpyro.values import reordered, value


@value
class Draws:
    weights: Float[Array, "S K *G"]
    mean: Float[Array, "S K D"]
    root: Float[Array, "S K D D"]
    """The Cholesky factor of the precision."""
    group_offset: Float[Array, "S K G D"] = None

    @staticmethod
    def one_from_each(beliefs: Belief, rng: np.random.Generator) -> Draws:
        """One draw from each belief of a batch."""
        weights, (mean, root) = beliefs.weights.sample(rng), beliefs.components.sample(rng)
        means = beliefs.group_means
        offset = means and means.sample(rng, mean - beliefs.components.mean, root)
        return Draws(weights, mean, root, offset)

    @property
    def weights_vary(self) -> bool:
        return bool(self.weights.ndim == self.mean.ndim)

    @property
    def precision(self) -> Float[Array, "S K D D"]:
        return self.root @ self.root.mT

    @property
    def covariance(self) -> Float[Array, "S K D D"]:
        colouring = lower_inverse(self.root)
        return colouring.mT @ colouring

    def log_joint(self) -> Quadratic:
        """ln p(x, z = k) under each draw."""
        gauss = (log_det(self.root) - self.mean.shape[-1] * math.log(2 * math.pi)) / 2
        density = Quadratic(gauss, self.mean, self.root, group_centre=self.group_offset)
        shift = density.shifted_by_group if self.weights_vary else density.shifted
        return shift(np.log(self.weights + TINY))

    def simulated(self, n_rows: int, group: Array, rng: np.random.Generator) -> Array:
        """A new data set from each draw, (S, N, D)."""
        rows = rng.standard_normal((len(self.mean), n_rows, self.mean.shape[-1]))
        chances = rng.random(rows.shape[:2])
        for index, (x, colourings) in enumerate(zip(rows, lower_inverse(self.root), strict=True)):
            edges = self.weights[index].cumsum(0)[:-1]
            edges = edges[:, group] if self.weights_vary else edges[:, None]
            labels = (edges < chances[index]).sum(0)
            for k, (mean, colouring) in enumerate(zip(self.mean[index], colourings, strict=True)):
                x[labels == k] = mean + x[labels == k] @ colouring
            if self.group_offset is not None:
                x += self.group_offset[index, labels, group]
        return rows

    def relabelled(self, summary: Summary) -> Draws:
        """Undo label switching: give each draw the order that best explains `summary`."""
        order = [
            linear_sum_assignment(table, maximize=True)[1]
            for table in summary.agreement(self.log_joint())
        ]
        return reordered(self, np.array(order))
