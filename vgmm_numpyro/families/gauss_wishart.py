"""The Gauss-Wishart distribution over each component's mean and precision."""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np
from jaxtyping import Float

from vgmm_numpyro.arrays import Array, namespace, special
from vgmm_numpyro.families.linalg import inverse, log_det, lower_inverse, outer
from vgmm_numpyro.families.quadratic import Quadratic
from vgmm_numpyro.families.student_t import StudentT
from vgmm_numpyro.values import value


@value
class GaussWishart:
    """Lambda ~ Wishart(scale, dof) and mu ~ N(mean, (mean_precision * Lambda)^-1).

    A prior has K = 1, and broadcasts over the components.
    """

    mean: Float[Array, "*batch K D"]
    mean_precision: Float[Array, "*batch K"]
    dof: Float[Array, "*batch K"]
    scale: Float[Array, "*batch K D D"]

    @property
    def columns(self) -> int:
        return int(self.mean.shape[-1])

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
    def _half_dofs(self) -> Float[Array, "*batch K D"]:
        return (self.dof[..., None] - np.arange(self.columns)) / 2

    @cached_property
    def _log_det_twice_scale(self) -> Float[Array, "*batch K"]:
        return log_det(self.scale_root) + self.columns * math.log(2)

    @cached_property
    def expected_log_det(self) -> Float[Array, "*batch K"]:
        """E[ln |Lambda|], PRML 10.65."""
        return special(self.dof).digamma(self._half_dofs).sum(-1) + self._log_det_twice_scale

    @cached_property
    def _wishart_log_normaliser(self) -> Float[Array, "*batch K"]:
        """-ln B(W, nu) of PRML B.79, less the power of pi, which always cancels."""
        log_gamma = special(self.dof).gammaln(self._half_dofs).sum(-1)
        return log_gamma + self.dof / 2 * self._log_det_twice_scale

    def expected_log_likelihood(self) -> Quadratic:
        """E[ln N(x | mu, Lambda^-1)] as a function of x, from PRML 10.64 and 10.65."""
        per_column = math.log(2 * math.pi) + 1 / self.mean_precision
        peak = (self.expected_log_det - self.columns * per_column) / 2
        return Quadratic(peak, self.mean, self.precision_root)

    def updated(
        self,
        count: Float[Array, "*batch K"],
        mean: Float[Array, "*batch K D"],
        scatter: Float[Array, "*batch K D D"],
    ) -> GaussWishart:
        """The posterior after rows with these statistics, PRML 10.60 to 10.63."""
        mean_precision = self.mean_precision + count
        share, offset = count / mean_precision, mean - self.mean
        scatter = scatter + (self.mean_precision * share)[..., None, None] * outer(offset)
        return GaussWishart(
            mean=self.mean + share[..., None] * offset,
            mean_precision=mean_precision,
            dof=self.dof + count,
            scale=inverse(self.inverse_scale + scatter),
        )

    def kl(self, other: GaussWishart) -> Float[Array, "*batch"]:
        """KL(self | other), summed over the components."""
        xp = namespace(self.mean_precision, other.mean_precision)
        ratio = other.mean_precision / self.mean_precision
        white = (self.mean - other.mean)[..., None, :] @ self.precision_root
        gauss = self.columns * (ratio - 1 - xp.log(ratio))
        gauss += other.mean_precision * (white * white).sum((-2, -1))

        relative = other.inverse_scale_root @ self.scale_root
        wishart = (
            2 * (other._wishart_log_normaliser - self._wishart_log_normaliser)
            + (self.dof - other.dof) * self.expected_log_det
            + self.dof * ((relative * relative).sum((-2, -1)) - self.columns)
        )
        return (gauss + wishart).sum(-1) / 2

    def predictive(self) -> StudentT:
        """PRML 10.81 and 10.82."""
        dof = self.dof + 1 - self.columns
        factor = dof * self.mean_precision / (1 + self.mean_precision)
        return StudentT(dof, self.mean, factor[..., None, None] ** 0.5 * self.scale_root)
