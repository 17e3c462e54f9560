"""A distribution over the mixture's parameters. The prior and the posterior are each one."""

from __future__ import annotations

from dataclasses import replace

from jaxtyping import Float, Int

from vgmm_numpyro.arrays import Array
from vgmm_numpyro.families.dirichlet import Dirichlet
from vgmm_numpyro.families.gauss_wishart import GaussWishart, Moments
from vgmm_numpyro.families.group_means import GroupMeans
from vgmm_numpyro.families.group_weights import GroupWeights
from vgmm_numpyro.families.quadratic import Quadratic
from vgmm_numpyro.families.stick_breaking import StickBreaking
from vgmm_numpyro.mixture.summary import Summary
from vgmm_numpyro.values import take, value

Weights = Dirichlet | StickBreaking | GroupWeights


@value
class Belief:
    weights: Weights
    components: GaussWishart
    group_means: GroupMeans | None = None

    def updated(self, summary: Summary) -> Belief:
        """The best q(pi, mu, Lambda) for the assignments behind `summary`, under this prior."""
        weights = self.weights.updated(counts_for(self.weights, summary))
        shared = self.components.updated(self.moments(summary))
        if self.group_means is None:
            return Belief(weights, shared)
        own = self.group_means.updated(summary.group_count, summary.group_mean, shared)
        return Belief(weights, shared, own)

    def moments(self, summary: Summary) -> Moments:
        """What the rows tell this prior's components."""
        if self.group_means is None:
            return summary.moments
        return self.group_means.collapsed(summary.moments, summary.group_count, summary.group_mean)

    def log_rho(self) -> Quadratic:
        """ln rho_nk of PRML 10.46, whose softmax is the best q(z_n) under this posterior."""
        if isinstance(self.weights, GroupWeights):
            return self.expected_log_likelihood().shifted_by_group(self.weights.expected_log.mT)
        return self.expected_log_likelihood().shifted(self.weights.expected_log)

    def expected_log_likelihood(self) -> Quadratic:
        if self.group_means is None:
            return self.components.expected_log_likelihood()
        return self.group_means.expected_log_likelihood(self.components)

    def kl(self, other: Belief) -> Float[Array, "*batch"]:
        total = self.weights.kl(other.weights)  # type: ignore[arg-type]  # They are of one family.
        if self.group_means is not None and other.group_means is not None:
            total += self.group_means.kl(other.group_means, self.components, other.components)
        return total + self.components.kl(other.components)

    def reordered(self, order: Int[Array, " K"]) -> Belief:
        """The same posterior under other labels, if its weights are exchangeable."""
        weights = replace(self.weights, concentration=self.weights.concentration[..., order])
        own = self.group_means and take(self.group_means, order)
        return Belief(weights, take(self.components, order), own)


def counts_for(weights: Weights, summary: Summary) -> Array:
    return summary.group_count if isinstance(weights, GroupWeights) else summary.count
