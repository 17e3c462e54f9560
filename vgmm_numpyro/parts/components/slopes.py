"""Each component's slopes, given its mean and precision: a matrix normal distribution."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from vgmm_numpyro.distributions.covariance import Form
from vgmm_numpyro.distributions.cross_moments import CrossMoments
from vgmm_numpyro.distributions.moments import Moments
from vgmm_numpyro.distributions.quadratic import Quadratic
from vgmm_numpyro.support import linalg
from vgmm_numpyro.support.arrays import Array, Float, namespace
from vgmm_numpyro.support.diagonal import Diagonal
from vgmm_numpyro.support.values import value

if TYPE_CHECKING:
    from vgmm_numpyro.parts.components.linear import LinearComponents as Shared


@value
class Slopes:
    """B_k ~ MatrixNormal(mean - (mu_k - m_k) lean^T, Lambda_k^-1, precision^-1), m_k = E[mu_k].

    They are on whitened covariates or hidden factors, u. A prior has no mean or lean, and a
    diagonal precision. Rows come as the moments of [x, u], or as their `CrossMoments`.
    """

    mean: Float[Array, "*batch K D P"]
    precision: Float[Array, "*batch K P P"]
    lean: Float[Array, "*batch K P"]
    anchor: Float[Array, "*batch K G P"] = None
    """If the means vary by group: a group's falls by (B_k - E[B_k | mu_k]) times this."""

    @cached_property
    def root(self) -> Float[Array, "*batch K P P"]:
        """The Cholesky factor of the inverse of `precision`."""
        return linalg.root_of_inverse(self.precision)

    def collapsed(self, rows: Moments, form: Form) -> tuple[Moments, Float[Array, "*batch K"]]:
        """What the rows say of mu_k and Lambda_k, with this prior's slopes integrated out.

        The second result times -D / 2 is what the slopes cost in the log evidence.
        """
        rows = CrossMoments.parted(rows, self.mean.shape[-2])
        root = linalg.safe_cholesky(rows.u_scatter + self.precision)
        whitening = linalg.lower_inverse(root)
        cross, centre = whitening @ rows.cross.mT, whitening @ rows.u_mean[..., None]
        explained = linalg.gram(cross.mT, cross.mT, isinstance(rows.scatter, Diagonal))
        leverage = 1 + rows.weight * (centre**2).sum((-2, -1))
        scatter = form.stored(rows.scatter - explained) + linalg.rounding_floor(explained)
        mean = rows.mean - (cross.mT @ centre)[..., 0]
        cost = linalg.log_det(root) + linalg.log_det(self.root) + namespace(mean).log(leverage)
        return Moments(rows.weight / leverage, mean, scatter), cost

    def updated(self, rows: Moments, mean: Float[Array, "*batch K D"]) -> Slopes:
        """The posterior under this prior, given m_k."""
        rows = CrossMoments.parted(rows, self.mean.shape[-2])
        sums = rows.weight[..., None, None] * rows.u_mean[..., None, :]
        precision = self.precision + rows.u_scatter + rows.u_mean[..., None] * sums
        root = linalg.root_of_inverse(precision)
        cross = rows.cross + (rows.mean - mean)[..., None] * sums
        covariance = root @ root.mT
        posterior = Slopes(cross @ covariance, precision, (sums @ covariance)[..., 0, :])
        vars(posterior)["root"] = root  # Where `cached_property` keeps it.
        return posterior

    def given(self, departure: Float[Array, "*batch K D"]) -> Float[Array, "*batch K D P"]:
        """E[B_k] when mu_k is `departure` from m_k."""
        return self.mean - departure[..., None] * self.lean[..., None, :]

    def expected_squares(self, other: Slopes, shared: Shared, moved: Array) -> Array:
        """E[(B - B')^T Lambda (B - B')], (K, P, P), where B' is the other's mean given mu_k.

        `moved` is m_k less the other's.
        """
        white = shared.precision_root.mT @ (self.mean - other.given(moved))
        leaning = linalg.outer(self.lean - other.lean) / shared.mean_precision[..., None, None]
        return white.mT @ white + shared.columns * (self.root @ self.root.mT + leaning)

    def kl(self, other: Slopes, shared: Shared, moved: Array) -> Float[Array, "*batch"]:
        squares = (other.precision * self.expected_squares(other, shared, moved)).sum((-2, -1))
        volumes = linalg.log_det(other.root) - linalg.log_det(self.root) - self.lean.shape[-1]
        return (squares + shared.columns * volumes).sum(-1) / 2

    def doubt(self, mean_precision: Array, groups: Any) -> Quadratic:
        """Minus half the variance of a row's mean, in units of Lambda_k^-1, as a function of u.

        `groups` is the `GroupMeans`, if the means vary.
        """
        beta, lean = mean_precision[..., None, None], self.lean[..., None, :]
        covariance, xp = self.root @ self.root.mT, namespace(self.lean)
        root = linalg.safe_cholesky(covariance + lean.mT * lean / beta)
        # The first of these stands for no group.
        free, anchor, own = 1.0, 0 * lean, 0.0
        if groups:
            first = [(0, 0)] * (groups.own.ndim - 1) + [(1, 0)]
            free, own = (
                1 - xp.pad(groups.own, first)[..., None],
                xp.pad(1 / groups.precision, first),
            )
            anchor = xp.pad(self.anchor, [*first, (0, 0)])
        centre = linalg.solved(root, (free * lean / beta + anchor @ covariance).mT).mT
        least = (free - centre @ lean.mT) ** 2 / beta
        least = own + least[..., 0] + linalg.row_squares((centre - anchor) @ self.root)
        shared = Quadratic(-least[..., 0] / 2, centre[..., 0, :], root)
        if not groups:
            return shared
        peak, shift = (least[..., :1] - least[..., 1:]) / 2, centre[..., 1:, :] - centre[..., :1, :]
        return replace(shared, group_peak=peak, group_centre=shift)

    def sample(self, rng: np.random.Generator, root: Float[Array, "*batch K D D"]) -> Array:
        """B_k - E[B_k | mu_k], given the Cholesky factor of Lambda_k."""
        white = rng.standard_normal(self.mean.shape)
        return linalg.lower_inverse(root).mT @ white @ self.root.mT

    def stretched(self, factors: Float[Array, "K P"]) -> Slopes:
        """With the slopes on each of u times its factor."""
        mean, precision = self.mean * factors[..., None, :], self.precision / linalg.outer(factors)
        return replace(self, mean=mean, precision=precision, lean=self.lean * factors)

    def unconstrained(self, prior: Shared) -> dict[str, Array]:
        free = {"slopes": prior.precision_root.mT @ self.mean, "slope_lean": self.lean}
        free["slope_root"] = linalg.free_triangle(self.root)
        return free if self.anchor is None else free | {"slope_anchor": self.anchor}

    @staticmethod
    def constrained(free: dict[str, Array], prior: Shared) -> Slopes:
        whitening = linalg.lower_inverse(linalg.from_free_triangle(free["slope_root"]))
        mean = linalg.lower_inverse(prior.precision_root).mT @ free["slopes"]
        return Slopes(mean, whitening.mT @ whitening, free["slope_lean"], free.get("slope_anchor"))
