"""A distribution over the mixture's parameters. The prior and the posterior are each one."""

from __future__ import annotations

from jaxtyping import Float

from vgmm_numpyro.arrays import Array, namespace
from vgmm_numpyro.families.dirichlet import Dirichlet
from vgmm_numpyro.families.gauss_wishart import GaussWishart
from vgmm_numpyro.families.quadratic import Quadratic
from vgmm_numpyro.families.stick_breaking import StickBreaking
from vgmm_numpyro.mixture.summary import Summary
from vgmm_numpyro.values import value

Weights = Dirichlet | StickBreaking


@value
class Belief:
    weights: Weights
    components: GaussWishart

    def updated(self, summary: Summary) -> Belief:
        """The best q(pi, mu, Lambda) for the assignments behind `summary`, under this prior."""
        return Belief(
            self.weights.updated(summary.count),
            self.components.updated(summary.count, summary.mean, summary.scatter),
        )

    def log_rho(self) -> Quadratic:
        """ln rho_nk of PRML 10.46, whose softmax is the best q(z_n) under this posterior."""
        return self.components.expected_log_likelihood().shifted(self.weights.expected_log)

    def kl(self, other: Belief) -> Float[Array, "*batch"]:
        weights = self.weights.kl(other.weights)  # type: ignore[arg-type]  # They are of one family.
        return weights + self.components.kl(other.components)

    def log_predictive(self, x: Float[Array, "D N"]) -> Float[Array, "K N"]:
        """ln p(x, z = k) for new rows, PRML 10.81."""
        weights = self.weights.mean
        return namespace(weights).log(weights)[:, None] + self.components.predictive().log_prob(x)
