"""Draws from a fit, in batches that keep their temporaries small."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from vgmm_numpyro.diagnostics.scaled import ScaledFit
from vgmm_numpyro.inference.linear_response.echoes import responding
from vgmm_numpyro.inference.linear_response.response import Response
from vgmm_numpyro.parts.draws import Draws
from vgmm_numpyro.parts.model import Model
from vgmm_numpyro.support.values import copies

_CELLS_IN_A_BATCH, _MOST_IN_A_BATCH = 2**21, 500


def draws_from(
    model: Model, scaled: ScaledFit, count: int, rng: np.random.Generator
) -> Iterator[Draws]:
    """From a posterior of the fit's size, as it stands."""
    return (Draws.one_from_each(copies(model, size), rng) for size in _batches(scaled, count))


def corrected_draws(
    scaled: ScaledFit, count: int, learned: frozenset[str], rng: np.random.Generator
) -> Iterator[Draws]:
    """With the doubt about the assignments, and about these learned fields of the prior."""
    prior, posterior, summary = scaled.model, scaled.posterior, scaled.summary
    response = Response(scaled.table, prior, posterior, summary)
    for each in responding(response, _batches(scaled, count), _batch_size(scaled), rng):
        draws = Draws.one_from_each(each, rng)
        widened = prior.components.with_doubt_of_prior(
            draws.components, posterior.components, summary, learned, rng
        )
        yield replace(draws, components=widened)


def _batch_size(scaled: ScaledFit) -> int:
    return int(np.clip(_CELLS_IN_A_BATCH // scaled.cells, 1, _MOST_IN_A_BATCH))


def _batches(scaled: ScaledFit, count: int) -> list[int]:
    size = _batch_size(scaled)
    return [min(size, count - start) for start in range(0, count, size)]
