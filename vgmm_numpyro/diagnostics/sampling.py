"""`vg.nuts`: the exact posterior, to judge the others by."""

from __future__ import annotations

from typing import Any

import numpy as np

from vgmm_numpyro.api.fit import Fit
from vgmm_numpyro.data.arguments import whole_number
from vgmm_numpyro.diagnostics.export import as_arviz, exported_rows
from vgmm_numpyro.diagnostics.scaled import ScaledFit, scaled_fit_of_own_rows
from vgmm_numpyro.diagnostics.variational import variational_draws
from vgmm_numpyro.ppl.samplers import Sampled, run_nuts
from vgmm_numpyro.support.extras import optional
from vgmm_numpyro.support.values import reordered


def nuts(
    fit: Fit,
    x: Any,
    draws: int = 1000,
    chains: int = 4,
    seed: int = 0,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    labels: Any = None,
    max_rows: int | None = None,
) -> Any:
    """ArviZ data from NUTS under `fit.prior`, with components in the fit's order.

    `draws` is for each chain. The other arguments are those of `vg.to_arviz`.
    """
    draws, chains = whole_number("draws", draws, 1), whole_number("chains", chains, 1)
    rng = np.random.default_rng(whole_number("seed", seed, 0))
    optional("arviz")  # Say so now, not after the sampling.
    scaled = scaled_fit_of_own_rows(fit, x, sample_weight, groups, labels)
    rows = exported_rows(scaled, draws * chains, max_rows)
    run = relabelled_chains(scaled, draws, chains, rng)
    return as_arviz(scaled, run.draws, chains, rows, rng, {"sampler": "NUTS"}, run.statistics)


def relabelled_chains(
    scaled: ScaledFit, draws: int, chains: int, rng: np.random.Generator
) -> Sampled:
    starts = variational_draws(scaled, chains, "mean_field", rng)
    if scaled.model.exchangeable and not scaled.prior.classes:
        # With its labels shuffled, each chain agrees with the others only if relabelling works.
        order = rng.permuted(np.indices(starts.weights.shape[:2])[1], axis=1)
        starts = reordered(starts, order)
    run = run_nuts(scaled.table, scaled.prior, starts, draws, int(rng.integers(2**31)))
    return run._replace(draws=run.draws.relabelled(scaled.summary))
