"""Draws of the mixture's parameters, whichever method made them."""

from __future__ import annotations

import math

import numpy as np
from jaxtyping import Float
from scipy.optimize import linear_sum_assignment

from vgmm_numpyro.arrays import Array
from vgmm_numpyro.families.linalg import log_det, lower_inverse, outer
from vgmm_numpyro.families.quadratic import Quadratic
from vgmm_numpyro.mixture.belief import Belief
from vgmm_numpyro.mixture.summary import Summary
from vgmm_numpyro.values import map_arrays, value

_TINY = float(np.finfo(np.float64).tiny)


@value
class Draws:
    weights: Float[Array, "S K"]
    mean: Float[Array, "S K D"]
    root: Float[Array, "S K D D"]
    """The Cholesky factor of the precision."""

    @staticmethod
    def one_from_each(beliefs: Belief, rng: np.random.Generator) -> Draws:
        """One draw from each belief of a batch."""
        return Draws(beliefs.weights.sample(rng), *beliefs.components.sample(rng))

    @property
    def precision(self) -> Float[Array, "S K D D"]:
        return self.root @ self.root.mT

    @property
    def covariance(self) -> Float[Array, "S K D D"]:
        colouring = lower_inverse(self.root)
        return colouring.mT @ colouring

    def log_joint(self, blur: Float[Array, " D"]) -> Quadratic:
        """ln p(x, z = k) under each draw, as the model scores a rounded row."""
        gauss = (log_det(self.root) - len(blur) * math.log(2 * math.pi)) / 2
        return Quadratic(np.log(self.weights + _TINY) + gauss, self.mean, self.root).blurred(blur)

    def simulated(self, n_rows: int, rng: np.random.Generator) -> Float[Array, "S N D"]:
        """A new data set from each draw."""
        rows = rng.standard_normal((len(self.mean), n_rows, self.mean.shape[-1]))
        chances = rng.random(rows.shape[:2])
        for x, chance, weights, means, colourings in zip(
            rows, chances, self.weights, self.mean, lower_inverse(self.root), strict=True
        ):
            labels = np.searchsorted(weights.cumsum()[:-1], chance)
            for k, (mean, colouring) in enumerate(zip(means, colourings, strict=True)):
                x[labels == k] = mean + x[labels == k] @ colouring
        return rows

    def agreement(self, summary: Summary) -> Float[Array, "S K K"]:
        """The log joint of the rows of summary's component k, were they in a draw's component j."""
        joint = self.log_joint(np.zeros(self.mean.shape[-1]))
        moments = summary.scatter + summary.count[:, None, None] * outer(summary.mean)
        pull = (self.precision @ self.mean[..., None])[..., 0]
        return (
            summary.count[:, None] * (joint.peak - np.vecdot(pull, self.mean) / 2)[:, None]
            + summary.count[:, None] * (summary.mean @ pull.mT)
            - np.einsum("kab,sjab->skj", moments, self.precision, optimize=True) / 2
        )

    def relabelled(self, summary: Summary) -> Draws:
        """Undo label switching: give each draw the order that best explains `summary`."""
        order = [
            linear_sum_assignment(table, maximize=True)[1] for table in self.agreement(summary)
        ]
        index = np.arange(len(order))[:, None], np.array(order)
        return map_arrays(lambda array: array[index], self)
