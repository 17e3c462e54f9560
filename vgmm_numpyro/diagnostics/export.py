"""Draws as ArviZ data, in the user's units."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from scipy.special import logsumexp

from vgmm_numpyro.data.arguments import whole_number
from vgmm_numpyro.data.source import Source
from vgmm_numpyro.diagnostics.datasets import arviz_data, coordinates, dimensions, labelled
from vgmm_numpyro.diagnostics.scaled import ScaledFit
from vgmm_numpyro.errors import InputError
from vgmm_numpyro.families.linalg import outer
from vgmm_numpyro.mixture.draws import Draws
from vgmm_numpyro.values import copies, take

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
    source, total = scaled.source, len(draws.mean)
    units, table = source.units, source.table.picked(rows)
    coords = coordinates(scaled.prior, table.names) | {"observation": rows}

    def parameters(draws: Draws) -> Any:
        areas = outer(units.spread)
        sites = {
            "weights": draws.weights.mT if draws.weights_vary else draws.weights,
            "mean": units.unscaled(draws.mean),
            "covariance": draws.covariance * areas,
            "precision": draws.precision / areas,
        }
        if draws.group_offset is not None:
            offsets = units.spread * draws.group_offset.swapaxes(1, 2)
            sites["group_mean"] = sites["mean"][:, None] + offsets
        return labelled(sites, dimensions(scaled.prior), coords, chains)

    def of_rows(array: np.ndarray, dims: list[str], chains: int | None) -> Any:
        return labelled({"x": array}, {"x": ["observation", *dims]}, coords, chains)

    simulated = draws.simulated(len(rows), table.group, rng)
    simulated *= units.spread
    simulated += units.centre
    unseen = scaled.prior.belief().updated(scaled.summary.scaled(0))
    groups = {
        "posterior": parameters(draws).assign_attrs(attrs),
        "log_likelihood": of_rows(_log_likelihood(draws, source, rows), [], chains),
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
    n_rows, columns = scaled.source.table.values.shape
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
    return rows[~np.isnan(scaled.source.table.values[rows]).all(1)]


def _log_likelihood(draws: Draws, source: Source, rows: np.ndarray) -> np.ndarray:
    """ln p(row | draw) in the user's units, (draws, rows)."""
    jacobian = ~np.isnan(source.table.values[rows]) @ np.log(source.units.spread)
    joint, size = draws.log_joint(), max(_CELLS_AT_A_TIME // (draws.mean[0].size * len(rows)), 1)
    parts = (take(joint, slice(start, start + size)) for start in range(0, len(draws.mean), size))
    return np.concatenate([logsumexp(source.logits(p, rows), axis=1) for p in parts]) - jacobian
