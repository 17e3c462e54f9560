"""`vg.to_arviz`: draws from a fit, with honest spreads."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.stats import genpareto

from vgmm_numpyro.data.arguments import one_of, whole_number
from vgmm_numpyro.diagnostics.export import as_arviz, exported_rows
from vgmm_numpyro.diagnostics.scaled import ScaledFit, scaled_fit_of_own_rows
from vgmm_numpyro.extras import optional
from vgmm_numpyro.inference.backend import hold_rows
from vgmm_numpyro.inference.learned_prior import scale_information
from vgmm_numpyro.inference.linear_response import responding
from vgmm_numpyro.mixture.draws import Draws
from vgmm_numpyro.result import Fit
from vgmm_numpyro.values import copies, take

UNCERTAINTIES = ("linear_response", "mean_field")
_K_HAT_DRAWS, _FEWEST_K_HAT_DRAWS, _K_HAT_ROWS = 2000, 200, 2e7


def to_arviz(
    fit: Fit,
    x: Any,
    draws: int = 1000,
    seed: int = 0,
    uncertainty: str = "linear_response",
    *,
    sample_weight: Any = None,
    groups: Any = None,
    labels: Any = None,
    max_rows: int | None = None,
) -> Any:
    """ArviZ data with independent draws from a fit, as one chain.

    Args:
        fit: The fit.
        x: The rows that it was fitted to.
        draws: The number of draws.
        seed: Seeds them.
        uncertainty: "linear_response" widens the posterior where components overlap, which
            "mean_field" fails to do.
        sample_weight, groups, labels: The fit's, if it had any.
        max_rows: The most rows to give a log likelihood and predictions. By default, as many as
            fit in 256 MiB.
    """
    optional("arviz")  # Say so now, not after the work.
    one_of("uncertainty", uncertainty, UNCERTAINTIES)
    draws, rng = (
        whole_number("draws", draws, 1),
        np.random.default_rng(whole_number("seed", seed, 0)),
    )
    scaled = scaled_fit_of_own_rows(fit, x, sample_weight, groups, labels)
    rows = exported_rows(scaled, draws, max_rows)
    drawn = variational_draws(scaled, draws, uncertainty, rng)
    if uncertainty == "linear_response" and "scale" in fit.learned:
        drawn = with_doubt_of_scale(drawn, scaled, rng)
    attrs = {"uncertainty": uncertainty, "elbo": fit.elbo, "pareto_k": pareto_k(scaled, rng)}
    return as_arviz(scaled, drawn, 1, rows, rng, attrs)


def variational_draws(
    scaled: ScaledFit, count: int, uncertainty: str, rng: np.random.Generator
) -> Draws:
    if uncertainty == "mean_field":
        return Draws.one_from_each(copies(scaled.posterior, count), rng)
    prior = scaled.prior.belief()
    beliefs = responding(scaled.source, prior, scaled.posterior, scaled.summary, count, rng)
    return Draws.one_from_each(beliefs, rng)


def with_doubt_of_scale(draws: Draws, scaled: ScaledFit, rng: np.random.Generator) -> Draws:
    """A learned W_0 is an estimate. Pass its error on to each component that leans on it."""
    prior, posterior = scaled.prior.components(), scaled.posterior.components
    identity = np.eye(prior.columns)
    information = scale_information(prior, scaled.summary)
    dof = np.array([information + prior.structure.block(prior.columns) + 1])
    error = replace(prior, dof=dof, scale=identity[None] / information)  # Its inverse averages I.
    _, roots = copies(error, len(draws.root)).sample(rng)
    leaning = (prior.dof / posterior.dof)[:, None, None]
    return replace(draws, root=draws.root @ (identity + leaning * (roots - identity)))


def pareto_k(scaled: ScaledFit, rng: np.random.Generator) -> float:
    """The tail index of p(theta | x) / q(theta) under the mean-field q. Above 0.7, q is poor."""
    source, summary = scaled.source, scaled.summary
    count = int(np.clip(_K_HAT_ROWS / len(source.table.values), _FEWEST_K_HAT_DRAWS, _K_HAT_DRAWS))
    updated = replace(scaled, posterior=scaled.prior.belief().updated(summary))
    draws = variational_draws(updated, count, "mean_field", rng)
    joint = draws.log_joint()
    with hold_rows(source, len(summary.count), "float64") as rows:
        log_likelihoods = np.array([rows.sweep(take(joint, index))[1] for index in range(count)])
    # q is the prior times the exponential of the summary's log joint, so the prior cancels.
    log_ratios = np.sort(log_likelihoods - summary.agreement(joint).trace(0, 1, 2))
    tail = log_ratios[-int(min(count / 5, 3 * count**0.5)) - 1 :]
    if tail[-1] - tail[0] < 1e-9 * source.table.count:
        return -np.inf  # The ratio is constant, so q is exact.
    excess = np.expm1(np.minimum(tail[1:] - tail[0], 300))
    return float(genpareto.fit(excess / np.median(excess), 0.5, floc=0, scale=1)[0])
