"""Learn beta_0, W_0 and nu_0 by raising the ELBO plus a weak hyperprior.

With the assignments held, the best ELBO is the summary's log evidence. W_0 and nu_0 climb that
directly. Climbing the ELBO with the posterior held too would take thousands of steps once nu_0 is
large, as it is whenever the components have similar shapes.
"""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from vgmm_numpyro.distributions.covariance import summed_over_components
from vgmm_numpyro.distributions.gauss_wishart import GaussWishart
from vgmm_numpyro.distributions.moments import Moments
from vgmm_numpyro.parts.interfaces import Learning
from vgmm_numpyro.parts.summary import Summary
from vgmm_numpyro.support.arrays import Array, Float
from vgmm_numpyro.support.diagonal import Diagonal
from vgmm_numpyro.support.linalg import diagonal, lower_inverse, safe_cholesky
from vgmm_numpyro.support.newton import rough_step, uphill_step
from vgmm_numpyro.support.values import changed, copies

_ROWS_PER_COLUMN = 4  # With fewer, learned correlations would be mostly noise.
_COLLAPSED = 1e-100  # a variance, in scaled units
_MOST_SPARE_DOF = 1e7
TYPICAL_SPARE_DOF = 30.0
"""The median of the hyperprior that samplers use."""
_DOF_STEPS, _PLATEAU = 17, 1.0  # The second is in nats.
# A larger beta_0 would expect the means to be so close that small nested components cost nothing.
MOST_MEAN_PRECISION = 0.1


def improved[P: GaussWishart](
    prior: P, count: Array, rows: Moments, posterior: P, learning: Learning
) -> P:
    """A prior, in scaled units, with no lower objective."""
    if "mean_precision" in learning.fields:
        prior = prior.with_fields(mean_precision=_best_mean_precision(prior, posterior))
    if learning.fields & {"scale", "dof"}:
        added = prior.increments(count, rows)
        if "scale" in learning.fields:
            prior = changed(prior, scale=_better_scale(prior, *added, _correlated(prior, learning)))
            if (diagonal(prior.scale).max(-1) * prior.dof).min() > 1 / _COLLAPSED:
                raise np.linalg.LinAlgError("the components have shrunk onto ties")
        if "dof" in learning.fields:
            prior = _with_better_dof(prior, *added, learning)
    return prior


def log_hyperprior(prior: GaussWishart, learning: Learning) -> Float[Array, "*batch"]:
    total = np.zeros(prior.dof.shape)
    if "mean_precision" in learning.fields:
        total += (np.log(prior.mean_precision) - prior.mean_precision) / 2
    if "dof" in learning.fields:
        total -= np.log(prior.spare_dof)
    if "scale" in learning.fields:
        total += _of_scale(prior, 1.0)
    if "scale" in learning.fields and _correlated(prior, learning):
        # D rows' worth of evidence for no correlation, lest C fit the noise in D^2 entries.
        partial = prior.log_det_scale - np.log(diagonal(prior.scale)).sum(-1)
        total += prior.columns / 2 * partial
    return total[..., 0]


def cost_of_scale(prior: GaussWishart, summary: Summary, learning: Learning) -> float:
    """Laplace's charge for having learned W_0, whose size depends on the form of covariance."""
    if "scale" not in learning.fields:
        return 0.0
    columns = prior.columns
    entries = columns * (columns + 1) / 2 if _correlated(prior, learning) else columns
    return entries / prior.form.copies(columns) / 2 * math.log1p(scale_information(prior, summary))


def with_doubt_of_scale(
    draws: Any, prior: Any, posterior: Any, summary: Summary, rng: np.random.Generator
) -> Any:
    """A learned W_0 is an estimate. Pass its error on to each drawn component that leans on it."""
    identity, information = _identity(prior), scale_information(prior, summary)
    dof = np.array([information + prior.form.block_size(prior.columns) + 1])
    error = replace(prior, dof=dof, scale=identity[None] / information)  # Its inverse averages I.
    _, roots = GaussWishart.sample(copies(error, len(draws.mean)), rng)
    leaning = (prior.dof / posterior.dof)[:, None, None]
    return replace(draws, root=draws.root @ (identity + (roots - identity) * leaning))


def _identity(prior: GaussWishart) -> Array:
    return prior.form.stored(Diagonal(np.ones(prior.columns)))


def scale_information(prior: GaussWishart, summary: Summary) -> float:
    """How many rows' worth of evidence the components hold about W_0."""
    count, _ = prior.form.pooled(summary.count, prior.scale)
    return float((prior.dof * count / (prior.dof + count)).sum())


def _correlated(prior: GaussWishart, learning: Learning) -> bool:
    """Whether a learned scale has entries off its diagonal."""
    return prior.form.correlated and learning.n_rows >= _ROWS_PER_COLUMN * prior.columns


def _with_better_dof[P: GaussWishart](
    prior: P, count: Array, scatter: Array, learning: Learning
) -> P:
    """A Newton step in ln(nu_0 - D + 1)."""
    scale_follows = "scale" in learning.fields
    spare, moved = prior.spare_dof, partial(_along_ridge, prior, count, scale_follows)

    def objective(step: Array) -> Array:
        dof, stretch = moved(step)
        hyperprior = _of_scale(prior, stretch * prior.dof / dof) if scale_follows else 0
        return prior.wishart_evidence(count, scatter, dof, stretch)[..., None] + hyperprior - step

    limits = np.log(2 / spare), np.log(_MOST_SPARE_DOF / spare)
    if learning.rough:
        dof, stretch = moved(rough_step(objective, limits))
    else:
        dof, stretch = moved(uphill_step(objective, limits, 100 * prior.columns * prior.dof))
    return changed(prior, dof=dof, scale=prior.scale / stretch[..., None, None])


def with_typical_dof[P: GaussWishart](
    prior: P, count: Array, rows: Moments, scale_follows: bool
) -> P:
    """A learned nu_0 is often the edge of a long plateau, where intervals are not typical.

    This lowers it toward a typical one while the evidence is about as high. A higher one pools
    the components more, so it is taken only if they are so alike that the evidence keeps rising.
    """
    count, scatter = prior.increments(count, rows)
    steps = np.linspace(0, np.log(TYPICAL_SPARE_DOF / prior.spare_dof), _DOF_STEPS)
    dof, stretch = _along_ridge(prior, count, scale_follows, steps)
    evidence = prior.wishart_evidence(count, scatter, dof, stretch)
    last = int(np.flatnonzero(evidence >= evidence.max() - _PLATEAU)[-1])
    if steps[-1, 0] > 0:
        last = -1 if evidence.argmax() == _DOF_STEPS - 1 else 0
    return replace(prior, dof=dof[last], scale=prior.scale / stretch[last, :, None, None])


def _along_ridge(prior: GaussWishart, count: Array, scale_follows: bool, step: Array) -> Any:
    """nu_0 after a step in ln(nu_0 - D + 1), and how many times as large W_0^-1 is then.

    A learned scale moves with it, along the ridge of the evidence. That holds E[Lambda] where
    the components' rows outweigh nu_0, and nearly E[Lambda^-1] where they do not.
    """
    spare = prior.spare_dof
    lag = (prior.dof - spare) * prior.dof / (prior.dof + count.mean(-1, keepdims=True))
    lag *= 2 * spare > prior.dof  # Near its floor, nu_0 is still far from the ridge.
    dof = prior.dof + spare * np.expm1(step)
    return dof, (dof - lag) / (prior.dof - lag) if scale_follows else np.ones_like(dof)


def _of_scale(prior: GaussWishart, stretch: Array) -> Array:
    """The log hyperprior of C = W_0^-1 / nu_0, were it `stretch` times as large."""
    log_det = prior.columns * np.log(stretch / prior.dof) - prior.log_det_scale
    trace = stretch * diagonal(prior.inverse_scale).sum(-1) / prior.dof
    return (log_det - trace) / (2 * prior.form.copies(prior.columns))


def _best_mean_precision(prior: GaussWishart, posterior: GaussWishart) -> Array:
    squares = posterior.expected_squares(prior.mean)
    best = (squares.shape[-1] * prior.columns + 1) / (squares.sum(-1, keepdims=True) + 1)
    return np.minimum(best, MOST_MEAN_PRECISION)


def _better_scale(prior: GaussWishart, count: Array, scatter: Array, correlations: bool) -> Array:
    """Maximise a lower bound that touches the objective at the current C = W_0^-1 / nu_0.

    In coordinates where that C is I, the bound is -tr(down C) / 2 - tr(up C^-1) / 2.
    """
    root, inverse_root = prior.scale_root, prior.inverse_scale_root
    dof = prior.dof[..., None, None]
    identity = _identity(prior)
    relative = lower_inverse(safe_cholesky(prior.inverse_scale + scatter)) @ inverse_root.mT
    kept = relative.mT @ relative
    down = summed_over_components(kept * count[..., None, None])
    down += inverse_root @ inverse_root.mT / dof
    up = summed_over_components(identity - kept) * dof + identity
    if not correlations:
        return (root * (diagonal(down) / diagonal(up))[..., None, :] ** 0.5) @ root.mT

    down += prior.columns * identity
    up += prior.columns * root.mT @ (root / diagonal(prior.scale)[..., None])
    up_root = safe_cholesky(up)
    values, vectors = np.linalg.eigh(up_root.mT @ down @ up_root)
    new_root = root @ lower_inverse(up_root).mT @ (vectors * values[..., None, :] ** 0.25)
    return new_root @ new_root.mT
