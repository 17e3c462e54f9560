"""The Gauss-Wishart distribution over each component's mean and precision."""

from __future__ import annotations

import math
from dataclasses import field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from vgmm_numpyro.arrays import Array, namespace, special
from vgmm_numpyro.families.covariance import Covariance
from vgmm_numpyro.families.linalg import (
    log_det,
    lower_inverse,
    outer,
    squared_lengths,
    whitened,
)
from vgmm_numpyro.families.quadratic import Quadratic
from vgmm_numpyro.families.student_t import StudentT
from vgmm_numpyro.values import STATIC, value


class Moments(NamedTuple):
    """What a Gauss-Wishart learns from."""

    count: Float[Array, "*batch K"]
    mean: Float[Array, "*batch K D"]
    scatter: Float[Array, "*batch K D D"]
    mean_count: Float[Array, "*batch K"]
    """How many rows `mean` is worth. Rows in groups are worth less than their count."""


@value
class GaussWishart:
    """Lambda ~ Wishart(scale, dof) and mu ~ N(mean, (mean_precision * Lambda)^-1).

    A prior has K = 1, and broadcasts over the components.
    """

    mean: Float[Array, "*batch K D"]
    mean_precision: Float[Array, "*batch K"]
    dof: Float[Array, "*batch K"]
    scale: Float[Array, "*batch K D D"]
    structure: Covariance = field(metadata=STATIC)

    @property
    def columns(self) -> int:
        return int(self.mean.shape[-1])

    @property
    def spare_dof(self) -> Float[Array, "*batch K"]:
        """nu - D + 1 for a Wishart of size D. It is positive, and is the predictive's."""
        return self.dof - self.structure.block(self.columns) + 1

    @cached_property
    def scale_root(self) -> Float[Array, "*batch K D D"]:
        return namespace(self.scale).linalg.cholesky(self.scale)

    @cached_property
    def inverse_scale_root(self) -> Float[Array, "*batch K D D"]:
        return lower_inverse(self.scale_root)

    @cached_property
    def inverse_scale(self) -> Float[Array, "*batch K D D"]:
        return self.inverse_scale_root.mT @ self.inverse_scale_root

    @cached_property
    def precision_root(self) -> Float[Array, "*batch K D D"]:
        """The Cholesky factor of E[Lambda]."""
        return self.dof[..., None, None] ** 0.5 * self.scale_root

    @property
    def covariance(self) -> Float[Array, "*batch K D D"]:
        """The inverse of E[Lambda]."""
        return self.inverse_scale / self.dof[..., None, None]

    @cached_property
    def log_det_scale(self) -> Float[Array, "*batch K"]:
        return log_det(self.scale_root)

    @cached_property
    def expected_log_det(self) -> Float[Array, "*batch K"]:
        """E[ln |Lambda|], PRML 10.65."""
        digammas = special(self.dof).digamma(self.structure.half_dofs(self.dof, self.columns))
        return digammas.sum(-1) + self.log_det_scale + self.columns * math.log(2)

    @cached_property
    def _log_normaliser(self) -> Float[Array, "*batch K"]:
        return self.structure.log_normaliser(self.dof, self.log_det_scale, self.columns)

    def expected_log_likelihood(self) -> Quadratic:
        """E[ln N(x | mu, Lambda^-1)] as a function of x, from PRML 10.64 and 10.65."""
        per_column = math.log(2 * math.pi) + 1 / self.mean_precision
        peak = (self.expected_log_det - self.columns * per_column) / 2
        return Quadratic(peak, self.mean, self.precision_root)

    def expected_squares(self, point: Float[Array, "*batch K D"]) -> Float[Array, "*batch K"]:
        """E[(mu - point)^T Lambda (mu - point)], PRML 10.64."""
        white = (self.mean - point)[..., None, :] @ self.precision_root
        return self.columns / self.mean_precision + (white * white).sum((-2, -1))

    def increments(
        self, rows: Moments
    ) -> tuple[Float[Array, "*batch K"], Float[Array, "*batch K D D"]]:
        """What the rows add to nu and to W^-1, PRML 10.62 and 10.63."""
        pull = self.mean_precision * rows.mean_count / (self.mean_precision + rows.mean_count)
        return self.structure.pooled(
            rows.count, rows.scatter + pull[..., None, None] * outer(rows.mean - self.mean)
        )

    def updated(self, rows: Moments) -> GaussWishart:
        """The posterior after the rows, PRML 10.60 to 10.63."""
        mean_precision = self.mean_precision + rows.mean_count
        added_dof, added_scatter = self.increments(rows)
        share = rows.mean_count / mean_precision
        root = self.structure.root_of_inverse(self.inverse_scale + added_scatter)
        posterior = GaussWishart(
            mean=self.mean + share[..., None] * (rows.mean - self.mean),
            mean_precision=mean_precision,
            dof=self.dof + added_dof,
            scale=root @ root.mT,
            structure=self.structure,
        )
        vars(posterior)["scale_root"] = root  # Where `cached_property` keeps it.
        return posterior

    def log_evidence(self, rows: Moments) -> Float[Array, "*batch"]:
        """ln p(rows | assignments), less N D ln(2 pi) / 2."""
        xp = namespace(rows.count)
        gauss = -self.columns / 2 * xp.log1p(rows.mean_count / self.mean_precision).sum(-1)
        return gauss + self.wishart_evidence(*self.increments(rows), self.dof, xp.ones(()))

    def wishart_evidence(
        self, added_dof: Array, added_scatter: Array, dof: Array, stretch: Array
    ) -> Float[Array, "*batch"]:
        """The Wisharts' part of `log_evidence`, were nu `dof` and W^-1 `stretch` times as large."""
        normaliser, columns = self.structure.log_normaliser, self.columns
        root = self.structure.root(stretch[..., None, None] * self.inverse_scale + added_scatter)
        before = normaliser(
            dof, self.log_det_scale - columns * namespace(dof).log(stretch), columns
        )
        change = normaliser(dof + added_dof, -log_det(root), columns) - before
        return change.sum(-1) / self.structure.repeats(change.shape[-1], columns)

    def kl(self, other: GaussWishart) -> Float[Array, "*batch"]:
        """KL(self | other), summed over the components."""
        xp = namespace(self.mean_precision, other.mean_precision)
        gauss = other.mean_precision * self.expected_squares(other.mean)
        gauss += self.columns * (xp.log(self.mean_precision / other.mean_precision) - 1)

        relative = other.inverse_scale_root @ self.scale_root
        wishart = (
            2 * (other._log_normaliser - self._log_normaliser)
            + (self.dof - other.dof) * self.expected_log_det
            + self.dof * ((relative * relative).sum((-2, -1)) - self.columns)
        )
        return (gauss + wishart / self.structure.repeats(*self.mean.shape[-2:])).sum(-1) / 2

    def sample(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """One mean and Cholesky factor of the precision from each of the batch (Bartlett)."""
        structure, shape = self.structure, self.scale.shape
        squares = rng.chisquare(2 * structure.half_dofs(self.dof, self.columns))
        widths = np.sqrt(np.maximum(squares, 1e-100))
        factor = (widths[..., :1] if structure.across_columns else widths)[..., None] * np.eye(
            self.columns
        )
        if structure.correlated:
            factor += np.tril(rng.standard_normal(shape), -1)
        root = self.scale_root @ (factor[..., :1, :, :] if structure.across_components else factor)
        white = rng.standard_normal(self.mean.shape) / np.sqrt(self.mean_precision)[..., None]
        return self.mean + (white[..., None, :] @ lower_inverse(root))[..., 0, :], root

    def separations(self) -> Float[Array, "K K"]:
        """Row k holds the squared Mahalanobis distance of every mean from component k."""
        parts = zip(self.mean, self.precision_root, strict=True)
        return np.stack([squared_lengths(whitened(self.mean.T, *part)) for part in parts])

    def neighbours(self, count: int) -> Int[Array, "2 pairs"]:
        """Each component with its `count` nearest, by the Mahalanobis distance of either."""
        distances = self.separations()
        distances = np.minimum(distances, distances.T)
        np.fill_diagonal(distances, np.inf)
        nearest = distances.argsort(axis=1)[:, : min(count, len(distances) - 1)]
        owners = np.arange(len(nearest)).repeat(nearest.shape[1])
        return np.unique(np.sort([owners, nearest.ravel()], axis=0), axis=1)

    def predictive(self) -> StudentT:
        """PRML 10.81 and 10.82."""
        dof = self.spare_dof
        factor = dof * self.mean_precision / (1 + self.mean_precision)
        independent = not (self.structure.correlated or self.structure.across_columns)
        return StudentT(
            dof, self.mean, factor[..., None, None] ** 0.5 * self.scale_root, independent
        )
