"""Gaussian components whose means are linear in something, such as covariates or hidden factors.

With the slopes integrated out, the rows' moments are a Gaussian's again. So the Gaussian's update,
its forms of covariance and its empirical Bayes all hold.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Self

from vgmm_numpyro.data.units import Rescaling
from vgmm_numpyro.distributions.gauss_wishart import GaussWishart
from vgmm_numpyro.distributions.moments import Moments
from vgmm_numpyro.parts.components.gaussian.components import GaussianComponents
from vgmm_numpyro.parts.components.slopes import Slopes
from vgmm_numpyro.parts.summary import Summary
from vgmm_numpyro.support.arrays import Array, Float
from vgmm_numpyro.support.values import value


@value
class LinearComponents(GaussianComponents):
    slopes: Any = None
    """The `Slopes`."""

    def rescaled(self, change: Rescaling) -> Self:
        slopes = replace(self.slopes, mean=self.slopes.mean * change.factor[:, None])
        return replace(super().rescaled(change), slopes=slopes)

    def collapsed(self, rows: Moments) -> Moments:
        return self.slopes.collapsed(super().collapsed(rows), self.form)[0]

    def log_marginal(self, count: Array, rows: Moments) -> Float[Array, "*batch"]:
        own, cost = self.slopes.collapsed(rows, self.form)
        return super().log_marginal(count, own) - self.columns / 2 * cost.sum(-1)

    def updated(self, summary: Summary) -> Self:
        """But for any groups' means."""
        joint = self.group_means.collapsed(summary.statistics)
        shared = self.conditioned(summary.count, self.slopes.collapsed(joint, self.form)[0])
        return shared.with_fields(slopes=self.slopes.updated(joint, shared.mean))

    def kl(self, other: Self) -> Float[Array, "*batch"]:
        """But for any groups' means."""
        own = self.slopes.kl(other.slopes, self, self.mean - other.mean)
        return GaussWishart.kl(self, other) + own

    def unconstrained(self, prior: Self) -> dict[str, Array]:
        return super().unconstrained(prior) | self.slopes.unconstrained(prior)

    def constrained(self, free: dict[str, Array]) -> Self:
        return replace(super().constrained(free), slopes=Slopes.constrained(free, self))
