"""What intervals must allow for, since W_0 and nu_0 are only estimates."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from vgmm_numpyro.distributions.gauss_wishart import GaussWishart
from vgmm_numpyro.distributions.moments import Moments
from vgmm_numpyro.parts.components.gaussian.empirical_bayes import (
    TYPICAL_SPARE_DOF,
    scale_information,
)
from vgmm_numpyro.parts.summary import Summary
from vgmm_numpyro.support.arrays import Array
from vgmm_numpyro.support.values import copies

_DOF_STEPS, _PLATEAU = 17, 1.0  # The second is in nats.


def with_doubt_of_scale(
    draws: Any, prior: Any, posterior: Any, summary: Summary, rng: np.random.Generator
) -> Any:
    """A learned W_0 is an estimate. Pass its error on to each drawn component that leans on it."""
    identity, information = prior.identity, scale_information(prior, summary)
    dof = np.array([information + prior.form.block_size(prior.columns) + 1])
    error = replace(prior, dof=dof, scale=identity[None] / information)  # Its inverse averages I.
    _, roots = GaussWishart.sample(copies(error, len(draws.mean)), rng)
    leaning = (prior.dof / posterior.dof)[:, None, None]
    return replace(draws, root=draws.root @ (identity + (roots - identity) * leaning))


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
