"""Draws as ArviZ data, in the user's units."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from scipy.special import logsumexp

from vgmm_numpyro.data.arguments import whole_number
from vgmm_numpyro.data.source import Source
from vgmm_numpyro.data.table import column_labels
from vgmm_numpyro.diagnostics.extras import optional
from vgmm_numpyro.diagnostics.scaled import ScaledFit
from vgmm_numpyro.families.linalg import outer
from vgmm_numpyro.mixture.draws import Draws
from vgmm_numpyro.values import copies, take

MOST_CELLS = 2**25  # draws * rows * (D + 1), which is 256 MiB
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
    arviz, xarray = optional("arviz"), optional("xarray")
    source, (total, components, columns) = scaled.source, draws.mean.shape
    units, table = source.units, source.table
    names = column_labels(table.names, columns)
    # ArviZ 1 keeps the dimensions "row" and "column" for its grids of plots.
    coords = {"chain": range(chains), "draw": range(total // chains), "observation": rows}
    coords |= {"component": range(components), "feature": names, "other_feature": names}

    def group(variables: dict[str, tuple[str, np.ndarray]], sampled: bool = True) -> Any:
        lead = ("chain", "draw") if sampled else ()
        dataset = xarray.Dataset()
        for name, (dims, array) in variables.items():
            values = array.reshape(chains, -1, *array.shape[1:]) if sampled else array
            dataset[name] = (*lead, *dims.split()), values
        return dataset.assign_coords({name: list(coords[name]) for name in dataset.dims})

    def parameters(draws: Draws) -> Any:
        matrix, areas = "component feature other_feature", outer(units.spread)
        return group({
            "weights": ("component", draws.weights),
            "mean": ("component feature", units.centre + units.spread * draws.mean),
            "covariance": (matrix, draws.covariance * areas),
            "precision": (matrix, draws.precision / areas),
        })  # fmt: skip

    simulated = draws.simulated(len(rows), rng)
    simulated *= units.spread
    simulated += units.centre
    z = units.scaled(table.values[rows])
    groups = {
        "posterior": parameters(draws).assign_attrs(attrs),
        "log_likelihood": group({"x": ("observation", _log_likelihood(draws, z, source))}),
        "posterior_predictive": group({"x": ("observation feature", simulated)}),
        "prior": parameters(
            Draws.one_from_each(copies(scaled.prior.belief(), total, components), rng)
        ),
        "observed_data": group(
            {"x": ("observation feature", table.values[rows].astype(float))}, sampled=False
        ),
    }
    if statistics:
        groups["sample_stats"] = group({name: ("", a.ravel()) for name, a in statistics.items()})
    data = (
        arviz.InferenceData(**groups)
        if arviz.__version__.startswith("0.")
        else xarray.DataTree.from_dict(groups)
    )
    data.attrs = dict(attrs)
    return data


def exported_rows(source: Source, total_draws: int, max_rows: int | None) -> np.ndarray:
    """The rows that get a log likelihood and predictions. The choice is the same for every fit."""
    n_rows, columns = source.table.values.shape
    if max_rows is None:
        most = max(MOST_CELLS // (total_draws * (columns + 1)), 1)
        if n_rows > most:
            message = (
                f"exporting {most:,} of the {n_rows:,} rows to save memory; set max_rows to choose"
            )
            warnings.warn(message, stacklevel=3)
    else:
        most = whole_number("max_rows", max_rows, 1)
    return np.sort(np.random.default_rng(0).choice(n_rows, min(most, n_rows), replace=False))


def _log_likelihood(draws: Draws, z: np.ndarray, source: Source) -> np.ndarray:
    """ln p(row | draw) in the user's units, (draws, rows)."""
    joint = draws.log_joint(source.blur).shifted(source.units.log_jacobian)
    size = max(_CELLS_AT_A_TIME // (draws.mean[0].size * z.shape[1]), 1)
    parts = (take(joint, slice(start, start + size)) for start in range(0, len(draws.mean), size))
    return np.concatenate([logsumexp(part(z), axis=1) for part in parts])
