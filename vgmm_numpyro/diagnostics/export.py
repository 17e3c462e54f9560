"""Draws as ArviZ data, in the user's units."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from scipy.special import logsumexp

from vgmm_numpyro.data.arguments import whole_number
from vgmm_numpyro.data.table import Table
from vgmm_numpyro.diagnostics.datasets import arviz_data, coordinates, labelled
from vgmm_numpyro.diagnostics.scaled import ScaledFit
from vgmm_numpyro.errors import InputError
from vgmm_numpyro.parts.draws import Draws
from vgmm_numpyro.support.values import copies, take

MOST_CELLS = 2**25  # draws * rows * (D + 1), which is 256 MiB
MOST_GROUP_CELLS = 2**27  # draws * G * K * (D + 1)
_CELLS_AT_A_TIME = 2**20


def as_arviz(
    scaled: ScaledFit,
    draws: Draws,
    chains: int,
    rows: np.ndarray,
    rng: np.random.Generator,
    attrs: dict[str, Any],
    statistics: dict[str, np.ndarray] | None = None,
) -> Any:
    """A `DataTree` for ArviZ 1, or the same as `InferenceData` for ArviZ 0.23."""
    table, units, total = scaled.table.picked(rows), scaled.table.units, len(draws.weights)
    coords = coordinates(scaled.prior, table.names) | {"observation": rows}

    def parameters(draws: Draws) -> Any:
        weights = (["component"], draws.weights[..., 0])
        if scaled.model.weights.by_group:
            weights = (["group", "component"], draws.weights.mT)
        found = {"weights": weights} | draws.components.variables(units)
        dims = {name: own for name, (own, _) in found.items()}
        return labelled({name: array for name, (_, array) in found.items()}, dims, coords, chains)

    def of_rows(array: np.ndarray, dims: list[str], chains: int | None) -> Any:
        return labelled({"x": array}, {"x": ["observation", *dims]}, coords, chains)

    simulated = draws.simulated(len(rows), table.group, rng)
    simulated *= units.spread
    simulated += units.centre
    unseen = scaled.model.updated(scaled.summary.repeated(0))
    groups = {
        "posterior": parameters(draws).assign_attrs(attrs),
        "log_likelihood": of_rows(_log_likelihood(draws, table), [], chains),
        "posterior_predictive": of_rows(simulated, ["feature"], chains),
        "prior": parameters(Draws.one_from_each(copies(unseen, total), rng)),
        "observed_data": of_rows(table.values.astype(float), ["feature"], None),
    }
    if statistics:
        flat = {name: array.ravel() for name, array in statistics.items()}
        groups["sample_stats"] = labelled(flat, {}, coords, chains)
    return arviz_data(groups, attrs)


def exported_rows(scaled: ScaledFit, total_draws: int, max_rows: int | None) -> np.ndarray:
    """The rows that get a log likelihood and predictions. The choice is the same for every fit."""
    n_rows, columns = scaled.table.values.shape
    each = len(scaled.prior.groups) * len(scaled.summary.count) * (columns + 1)
    if total_draws * each > MOST_GROUP_CELLS:
        most = MOST_GROUP_CELLS // each
        raise InputError(
            f"draws of so many groups would pass 1 GiB; ask for at most {most:,} in all"
        )
    if max_rows is None:
        most = max(MOST_CELLS // (total_draws * (columns + 1)), 1)
        if n_rows > most:
            message = (
                f"exporting {most:,} of the {n_rows:,} rows to save memory; set max_rows to choose"
            )
            warnings.warn(message, stacklevel=3)
    else:
        most = whole_number("max_rows", max_rows, 1)
    rows = np.sort(np.random.default_rng(0).choice(n_rows, min(most, n_rows), replace=False))
    # A row with no values has the same likelihood under every draw, which LOO cannot weigh.
    return rows[~np.isnan(scaled.table.values[rows]).all(1)]


def _log_likelihood(draws: Draws, table: Table) -> np.ndarray:
    """ln p(row | draw) in the user's units, (draws, rows)."""
    jacobian, rows = ~np.isnan(table.values) @ np.log(table.units.spread), table.rows()
    joint = draws.log_joint()
    size = max(_CELLS_AT_A_TIME // (draws.weights.shape[1] * rows.x.size), 1)
    parts = (
        take(joint, slice(start, start + size)) for start in range(0, len(draws.weights), size)
    )
    return np.concatenate([logsumexp(part(rows), axis=1) for part in parts]) - jacobian
