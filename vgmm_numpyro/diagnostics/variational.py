"""`vg.to_arviz`: draws from a fit, with honest spreads."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.stats import genpareto

from vgmm_numpyro.api.fit import Fit
from vgmm_numpyro.data.arguments import one_of, whole_number
from vgmm_numpyro.data.table import row_slices
from vgmm_numpyro.diagnostics.export import as_arviz, exported_rows
from vgmm_numpyro.diagnostics.scaled import ScaledFit, scaled_fit_of_own_rows
from vgmm_numpyro.inference.estep.backend import e_step_for
from vgmm_numpyro.inference.linear_response import responding
from vgmm_numpyro.parts.components.gaussian.empirical_bayes import with_doubt_of_scale
from vgmm_numpyro.parts.draws import Draws
from vgmm_numpyro.support.extras import optional
from vgmm_numpyro.support.values import copies, take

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
    draws, seed = whole_number("draws", draws, 1), whole_number("seed", seed, 0)
    rng = np.random.default_rng(seed)
    scaled = scaled_fit_of_own_rows(fit, x, sample_weight, groups, labels)
    rows = exported_rows(scaled, draws, max_rows)
    drawn = variational_draws(scaled, draws, uncertainty, rng)
    if uncertainty == "linear_response" and "scale" in fit.learned:
        parts = scaled.model.components, scaled.posterior.components
        drawn = replace(
            drawn, components=with_doubt_of_scale(drawn.components, *parts, scaled.summary, rng)
        )
    attrs = {"uncertainty": uncertainty, "elbo": fit.elbo, "pareto_k": pareto_k(scaled, rng)}
    return as_arviz(scaled, drawn, 1, rows, rng, attrs)


def variational_draws(
    scaled: ScaledFit, count: int, uncertainty: str, rng: np.random.Generator
) -> Draws:
    if uncertainty == "mean_field":
        return Draws.one_from_each(copies(scaled.posterior, count), rng)
    posteriors = responding(
        scaled.table, scaled.model, scaled.posterior, scaled.summary, count, rng
    )
    return Draws.one_from_each(posteriors, rng)


def pareto_k(scaled: ScaledFit, rng: np.random.Generator) -> float:
    """The tail index of p(theta | x) / q(theta) under the mean-field q. Above 0.7, q is poor."""
    table, summary = scaled.table, scaled.summary
    count = int(np.clip(_K_HAT_ROWS / table.n_rows, _FEWEST_K_HAT_DRAWS, _K_HAT_DRAWS))
    joint = Draws.one_from_each(copies(scaled.model.updated(summary), count), rng).log_joint()
    # The draws go in batches that keep each block's temporaries small.
    batches = row_slices(count, min(table.n_rows, 1024) * summary.mean.size, least=1)
    with e_step_for(table, scaled.model.components, len(summary.count), "float64") as e_step:
        log_likelihoods = np.concatenate([e_step(take(joint, batch))[1] for batch in batches])
    # q is the prior times the exponential of the summary's log joint, so the prior cancels.
    log_ratios = np.sort(log_likelihoods - joint.total(summary).trace(0, 1, 2))
    tail = log_ratios[-int(min(count / 5, 3 * count**0.5)) - 1 :]
    if tail[-1] - tail[0] < 1e-9 * table.count:
        return -np.inf  # The ratio is constant, so q is exact.
    excess = np.expm1(np.minimum(tail[1:] - tail[0], 300))
    return float(genpareto.fit(excess / np.median(excess), 0.5, floc=0, scale=1)[0])
