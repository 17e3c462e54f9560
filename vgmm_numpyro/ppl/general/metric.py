"""A linear map that makes a posterior round, learned from draws and their gradients.

For a normal posterior, the gradients' covariance is the inverse of the draws'. The two together
find its shape from far fewer draws than either alone.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from vgmm_numpyro.support.arrays import Array, Float, namespace

_MOST_CORRELATED = 300


class Metric(NamedTuple):
    """From white coordinates to the vector. Only the first C coordinates may be correlated."""

    origin: Float[Array, " P"]
    root: Float[Array, "C C"]
    widths: Float[Array, " P-C"]

    @staticmethod
    def uncorrelated(origin: Array, widths: Array) -> Metric:
        return Metric(origin, np.diag(widths[:_MOST_CORRELATED]), widths[_MOST_CORRELATED:])

    def __call__(self, white: Float[Array, "... P"]) -> Float[Array, "... P"]:
        head, rest = white[..., : len(self.root)], white[..., len(self.root) :]
        parts = [head @ self.root.T, rest * self.widths]
        return self.origin + namespace(white).concatenate(parts, axis=-1)

    @property
    def log_volume(self) -> float:
        return float(np.linalg.slogdet(self.root)[1] + np.log(self.widths).sum())

    @property
    def deviations(self) -> Float[Array, " P"]:
        return np.concatenate([np.linalg.norm(self.root, axis=1), self.widths])

    def unwhitened(self, gradients: Float[Array, "S P"]) -> Float[Array, "S P"]:
        """Gradients by the white coordinates, as gradients by the vector."""
        head, rest = np.split(gradients, [len(self.root)], axis=1)
        return np.hstack([np.linalg.solve(self.root.T, head.T).T, rest / self.widths])

    def stretched(self, origin: Array, factors: Float[Array, " P"]) -> Metric:
        head, rest = np.split(factors, [len(self.root)])
        return Metric(origin, self.root * head[:, None], self.widths * rest)

    def improved(self, white: Array, gradients: Float[Array, "S P"], correlate: bool) -> Metric:
        """From draws and gradients in its own white coordinates. The last draw is its origin."""
        with np.errstate(all="ignore"):
            factors = np.sqrt(white.std(0) / gradients.std(0))
        factors = np.where(np.isfinite(factors) & (factors > 0), factors, 1)
        head, rest = np.split(factors, [size := len(self.root)])
        root = self.root * head
        if correlate:
            root = root @ _root_of_shape(white[:, :size] / head, gradients[:, :size] * head)
        return Metric(self(white[-1]), root, self.widths * rest)


def _root_of_shape(draws: Float[Array, "S C"], gradients: Float[Array, "S C"]) -> Array:
    """Of the geometric mean of the draws' covariance and the inverse of the gradients'."""
    count, size = draws.shape
    shrinkage = np.eye(size) * size / (count + size) / 4  # Unexplored directions stay as they are.
    spread, steepness = (np.cov(each.T) + shrinkage for each in (draws, gradients))
    root = np.linalg.cholesky(spread)
    values, vectors = np.linalg.eigh(root.T @ steepness @ root)
    return root @ vectors * np.maximum(values, 1e-12) ** -0.25 @ vectors.T
