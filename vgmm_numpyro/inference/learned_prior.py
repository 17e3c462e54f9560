"""Learn beta_0, W_0 and nu_0 by raising the ELBO plus a weak hyperprior.

With the assignments held, the best ELBO is the summary's log evidence. W_0 and nu_0 climb that
directly. Climbing the ELBO with the posterior held too would take thousands of steps once nu_0 is
large, as it is whenever the components have similar shapes.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float

from vgmm_numpyro.arrays import Array
from vgmm_numpyro.families.gauss_wishart import GaussWishart
from vgmm_numpyro.families.linalg import diagonal, lower_inverse, safe_cholesky
from vgmm_numpyro.inference.learned_pooling import Pooling
from vgmm_numpyro.inference.newton import uphill_step
from vgmm_numpyro.mixture.belief import Belief
from vgmm_numpyro.mixture.summary import Summary

_MOST_SPARE_DOF = 1e7
# A larger beta_0 would expect the means to be so close that small nested components cost nothing.
MOST_MEAN_PRECISION = 0.1


@dataclass(frozen=True)
class Learning:
    """Works in scaled units."""

    fields: frozenset[str]
    """The fields of the prior that are learned."""
    correlations: bool
    """Whether a learned scale has off-diagonal entries."""
    pooling: Pooling

    def improved(self, belief: Belief, summary: Summary, posterior: Belief) -> Belief:
        """A prior with no lower objective. `posterior` is the one that made `summary`."""
        prior = belief.components
        if "mean_precision" in self.fields:
            prior = replace(prior, mean_precision=_best_mean_precision(prior, posterior.components))
        if self.fields & {"scale", "dof"}:
            added = prior.increments(belief.moments(summary))
            if "scale" in self.fields:
                prior = replace(prior, scale=_better_scale(prior, *added, self.correlations))
            if "dof" in self.fields:
                prior = self._with_better_dof(prior, *added)
        return replace(belief, components=prior)

    def log_hyperprior(self, belief: Belief, summary: Summary) -> Float[Array, "*batch"]:
        prior = belief.components
        total = np.zeros(prior.dof.shape)
        if "mean_precision" in self.fields:
            total += (np.log(prior.mean_precision) - prior.mean_precision) / 2
        if "dof" in self.fields:
            total -= np.log(prior.spare_dof)
        if "scale" in self.fields:
            total += _of_scale(prior, np.ones(()))
        if "scale" in self.fields and self.correlations:
            # D rows' worth of evidence for no correlation, lest C fit the noise in D^2 entries.
            partial = prior.log_det_scale - np.log(diagonal(prior.scale)).sum(-1)
            total += prior.columns / 2 * partial
        return total[..., 0] + self.pooling.log_hyperprior(belief, summary)

    def cost_of_scale(self, prior: GaussWishart, summary: Summary) -> float:
        """Laplace's charge for having learned W_0, whose size depends on the type of covariance."""
        if "scale" not in self.fields:
            return 0.0
        structure, columns = prior.structure, prior.columns
        entries = columns * (columns + 1) / 2 if self.correlations else columns
        information = scale_information(prior, summary)
        return entries / structure.repeats(1, columns) / 2 * math.log1p(information)

    def _with_better_dof(self, prior: GaussWishart, count: Array, scatter: Array) -> GaussWishart:
        """A checked Newton step in ln(nu_0 - D + 1).

        A learned scale moves with it, along the ridge of the evidence. That holds E[Lambda] where
        the components' rows outweigh nu_0, and nearly E[Lambda^-1] where they do not.
        """
        spare = prior.spare_dof
        lag = (prior.dof - spare) * prior.dof / (prior.dof + count.mean(-1, keepdims=True))
        lag *= 2 * spare > prior.dof  # Near its floor, nu_0 is still far from the ridge.

        def moved(step: Array) -> tuple[Array, Array]:
            dof = prior.dof + spare * np.expm1(step)
            return dof, (dof - lag) / (prior.dof - lag) if "scale" in self.fields else np.ones_like(
                dof
            )

        def objective(step: Array) -> Array:
            dof, stretch = moved(step)
            hyperprior = (
                _of_scale(prior, stretch * prior.dof / dof) if "scale" in self.fields else 0
            )
            return (
                prior.wishart_evidence(count, scatter, dof, stretch)[..., None] + hyperprior - step
            )

        limits = np.log(2 / spare), np.log(_MOST_SPARE_DOF / spare)
        dof, stretch = moved(uphill_step(objective, *limits, 100 * prior.columns * prior.dof))
        return replace(prior, dof=dof, scale=prior.scale / stretch[..., None, None])


def scale_information(prior: GaussWishart, summary: Summary) -> float:
    """How many rows' worth of evidence the components hold about W_0."""
    count, _ = prior.structure.pooled(summary.count, summary.scatter)
    each = prior.dof * count / (prior.dof + count)
    return float(_over_wisharts(prior, each[:, None, None]).item())


def _of_scale(prior: GaussWishart, stretch: Array) -> Array:
    """The log hyperprior of C = W_0^-1 / nu_0, were it `stretch` times as large."""
    log_det = prior.columns * np.log(stretch / prior.dof) - prior.log_det_scale
    trace = stretch * diagonal(prior.inverse_scale).sum(-1) / prior.dof
    return (log_det - trace) / (2 * prior.structure.repeats(1, prior.columns))


def _over_wisharts(prior: GaussWishart, terms: Float[Array, "*batch K A B"]) -> Array:
    """A sum over the components, in which a tied Wishart counts once."""
    return terms.sum(-3, keepdims=True) / prior.structure.repeats(terms.shape[-3], 1)


def _best_mean_precision(prior: GaussWishart, posterior: GaussWishart) -> Array:
    squares = posterior.expected_squares(prior.mean)
    best = (squares.shape[-1] * prior.columns + 1) / (squares.sum(-1, keepdims=True) + 1)
    return np.minimum(best, MOST_MEAN_PRECISION)


def _better_scale(prior: GaussWishart, count: Array, scatter: Array, correlations: bool) -> Array:
    """Maximise a lower bound that touches the objective at the current C = W_0^-1 / nu_0.

    In coordinates where that C is I, the bound is -tr(down C) / 2 - tr(up C^-1) / 2.
    """
    root, inverse_root = prior.scale_root, prior.inverse_scale_root
    dof, identity = prior.dof[..., None, None], np.eye(prior.columns)
    relative = lower_inverse(safe_cholesky(prior.inverse_scale + scatter)) @ inverse_root.mT
    kept = relative.mT @ relative
    down = _over_wisharts(prior, count[..., None, None] * kept)
    down += inverse_root @ inverse_root.mT / dof
    up = dof * _over_wisharts(prior, identity - kept) + identity
    if not correlations:
        return (root * (diagonal(down) / diagonal(up))[..., None, :] ** 0.5) @ root.mT

    down += prior.columns * identity
    up += prior.columns * root.mT @ (root / diagonal(prior.scale)[..., None])
    up_root = safe_cholesky(up)
    values, vectors = np.linalg.eigh(up_root.mT @ down @ up_root)
    new_root = root @ lower_inverse(up_root).mT @ (vectors * values[..., None, :] ** 0.25)
    return new_root @ new_root.mT
