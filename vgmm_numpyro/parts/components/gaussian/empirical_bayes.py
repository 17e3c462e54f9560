"""Learn beta_0, W_0 and nu_0 by raising the ELBO plus a weak hyperprior.

With the assignments held, the best ELBO is the summary's log evidence. W_0 and nu_0 climb that
directly. Climbing the ELBO with the posterior held too would take thousands of steps once nu_0 is
large, as it is whenever the components have similar shapes. The steps are in `wishart_steps.py`.
"""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from vgmm_numpyro.distributions.gauss_wishart import GaussWishart
from vgmm_numpyro.distributions.moments import Moments
from vgmm_numpyro.parts.components.gaussian.wishart_steps import better_scale, dof_step, moved
from vgmm_numpyro.parts.interfaces import Learning
from vgmm_numpyro.parts.summary import Summary
from vgmm_numpyro.support.arrays import Array, Float
from vgmm_numpyro.support.linalg import diagonal
from vgmm_numpyro.support.newton import checked_step
from vgmm_numpyro.support.values import changed

_ROWS_PER_COLUMN = 4  # With fewer, learned correlations would be mostly noise.
_COLLAPSED = 1e-100  # a variance, in scaled units
TYPICAL_SPARE_DOF = 30.0
"""The median of the hyperprior that samplers use."""
# A larger beta_0 would expect the means to be so close that small nested components cost nothing.
MOST_MEAN_PRECISION = 0.1


def guessed[P: GaussWishart](prior: P, count: Array, rows: Moments, learning: Learning) -> P:
    """About the pooled covariance, worth as many rows as a typical component holds."""
    if not {"scale", "dof"} <= learning.fields:
        return prior
    dof = prior.dof + count.mean(-1, keepdims=True)
    prior = prior.stretched(dof, dof / prior.dof)
    return _with_better_scale(prior, prior.increments(count, rows), learning)


def improved[P: GaussWishart](
    prior: P, count: Array, rows: Moments, posterior: P, learning: Learning
) -> P:
    """A prior, in scaled units, with no lower objective, unless the learning is `rough`."""
    if "mean_precision" in learning.fields:
        best = best_mean_precision(prior, posterior, posterior.dof.shape[-1])
        prior = prior.with_fields(mean_precision=np.minimum(best, MOST_MEAN_PRECISION))
    if not learning.fields & {"scale", "dof"}:
        return prior
    added = prior.increments(count, rows)
    if "dof" in learning.fields:
        prior = _with_better_dof(prior, posterior, added, learning)
    return _with_better_scale(prior, added, learning) if "scale" in learning.fields else prior


def best_mean_precision(prior: GaussWishart, posterior: GaussWishart, free_means: int) -> Array:
    squares = posterior.expected_squares(prior.mean).sum(-1, keepdims=True)
    return (free_means * prior.columns + 1) / (squares + 1)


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


def scale_information(prior: GaussWishart, summary: Summary) -> float:
    """How many rows' worth of evidence the components hold about W_0."""
    count, _ = prior.form.pooled(summary.count, prior.scale)
    return float((prior.dof * count / (prior.dof + count)).sum())


def _correlated(prior: GaussWishart, learning: Learning) -> bool:
    """Whether a learned scale has entries off its diagonal."""
    return prior.form.correlated and learning.n_rows >= _ROWS_PER_COLUMN * prior.columns


def _with_better_scale[P: GaussWishart](
    prior: P, added: tuple[Array, Array], learning: Learning
) -> P:
    scale = better_scale(prior, *added, _correlated(prior, learning))
    if (diagonal(scale).max(-1) * prior.dof).min() > 1 / _COLLAPSED:
        raise np.linalg.LinAlgError("the components have shrunk onto ties")
    return changed(prior, scale=scale)


def _with_better_dof[P: GaussWishart](
    prior: P, posterior: P, added: tuple[Array, Array], learning: Learning
) -> P:
    scale_follows = "scale" in learning.fields
    step, lean = dof_step(prior, posterior, scale_follows)
    along = partial(moved, prior, lean)

    def objective(step: Array) -> Array:
        dof, stretch = along(step)
        hyperprior = _of_scale(prior, stretch * prior.dof / dof) if scale_follows else 0
        return prior.wishart_evidence(*added, dof, stretch)[..., None] + hyperprior - step

    if not learning.rough:
        step = checked_step(objective, step, 100 * prior.columns * prior.dof)
    return prior.stretched(*along(step))


def _of_scale(prior: GaussWishart, stretch: Array) -> Array:
    """The log hyperprior of C = W_0^-1 / nu_0, were it `stretch` times as large."""
    log_det = prior.columns * np.log(stretch / prior.dof) - prior.log_det_scale
    trace = stretch * diagonal(prior.inverse_scale).sum(-1) / prior.dof
    return (log_det - trace) / (2 * prior.form.copies(prior.columns))
