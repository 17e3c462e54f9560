"""Draws from a fit, in batches that keep their temporaries small."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from vgmm_numpyro.diagnostics.scaled import ScaledFit
from vgmm_numpyro.inference.linear_response.echoes import responding
from vgmm_numpyro.inference.linear_response.response import Response
from vgmm_numpyro.parts.draws import Draws
from vgmm_numpyro.parts.interfaces import Learning
from vgmm_numpyro.parts.model import Model
from vgmm_numpyro.support.values import copies


def draws_from(
    model: Model, scaled: ScaledFit, count: int, rng: np.random.Generator
) -> Iterator[Draws]:
    """From a posterior of the fit's size, as it stands."""
    sizes = (batch.stop - batch.start for batch in scaled.summary.batches(count))
    return (Draws.one_from_each(copies(model, size), rng) for size in sizes)


def corrected_draws(
    scaled: ScaledFit, count: int, learned: frozenset[str], rng: np.random.Generator
) -> Iterator[Draws]:
    """With the doubt about the assignments, and about these learned fields of the prior."""
    prior, posterior, summary = scaled.model, scaled.posterior, scaled.summary
    if learned:
        prior = replace(prior, components=prior.components.for_intervals(summary, learned))
        posterior = prior.updated(summary)
    # Hidden values echo a learned scale as they do the posterior, and that can double a spread.
    echoed = "scale" in learned and prior.components.echoes_latents(scaled.table)
    learning = Learning(frozenset(["scale"]), scaled.table.count, scaled.prior) if echoed else None
    response = Response(scaled.table, prior, posterior, summary, learning)
    for each in responding(response, count, rng):
        draws = Draws.one_from_each(each, rng)
        widened = prior.components.with_doubt_of_prior(
            draws.components, posterior.components, summary, learned, rng
        )
        yield replace(draws, components=widened)
