"""Draws as ArviZ data, in the user's units."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import logsumexp

from vgmm_numpyro.data.arguments import whole_number
from vgmm_numpyro.data.source import Source
from vgmm_numpyro.data.table import Names, column_labels
from vgmm_numpyro.diagnostics.scaled import ScaledFit
from vgmm_numpyro.extras import optional
from vgmm_numpyro.families.linalg import outer
from vgmm_numpyro.mixture.draws import Draws
from vgmm_numpyro.mixture.prior import Prior
from vgmm_numpyro.result import Fit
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
    coords = _coords(scaled.prior, table.names) | {"observation": rows}

    def parameters(draws: Draws) -> Any:
        areas = outer(units.spread)
        sites = {
            "weights": draws.weights.mT if draws.weights_vary else draws.weights,
            "mean": units.centre + units.spread * draws.mean,
            "covariance": draws.covariance * areas,
            "precision": draws.precision / areas,
        }
        if draws.group_offset is not None:
            offsets = units.spread * draws.group_offset.swapaxes(1, 2)
            sites["group_mean"] = sites["mean"][:, None] + offsets
        return _dataset(sites, _dims(scaled.prior), coords, chains)

    def of_rows(array: np.ndarray, dims: list[str], chains: int | None) -> Any:
        return _dataset({"x": array}, {"x": ["observation", *dims]}, coords, chains)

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
        groups["sample_stats"] = _dataset(flat, {}, coords, chains)
    return _data(groups, attrs)


def sites_to_arviz(
    sites: Mapping[str, Any],
    fit: Fit,
    dims: Mapping[str, Sequence[str]] | None = None,
    chains: int = 1,
) -> Any:
    """ArviZ data from draws of your own model, such as NumPyro's `Predictive` or `MCMC` gives.

    Args:
        sites: Each site's draws, along the first axis.
        fit: The fit that names the dimensions "component", "feature", "other_feature" and "group".
        dims: The dimensions of your own sites. Those of the blocks' sites are known.
        chains: How many chains the draws hold, one after another.
    """
    skipped = ("assignment", "x", "label", "gap_mean", "gap_precision")
    kept = {n: np.asarray(a) for n, a in sites.items() if n not in skipped and np.size(a)}
    known = _dims(fit.prior)
    if fit.prior.covariance != "full":
        del known["precision"]  # The site holds only the free entries.
    coords = _coords(fit.prior, fit.columns)
    return _data({"posterior": _dataset(kept, {**known, **(dims or {})}, coords, chains)}, {})


def _coords(prior: Prior, columns: Names | None) -> dict[str, Any]:
    # ArviZ 1 keeps the dimensions "row" and "column" for its grids of plots.
    names, components = column_labels(columns, len(prior.mean)), range(len(prior.concentration))
    plain = len(set(map(type, prior.groups))) == 1 and np.isscalar(prior.groups[0])
    groups = prior.groups if plain else map(str, prior.groups)
    return {
        "component": components,
        "feature": names,
        "other_feature": names,
        "group": list(groups),
    }


def _dims(prior: Prior) -> dict[str, Sequence[str]]:
    matrix = ["component", "feature", "other_feature"]
    return {
        "weights": ["group", "component"] if "weights" in prior.vary else ["component"],
        "mean": matrix[:2],
        "group_mean": ["group", *matrix[:2]],
        "covariance": matrix,
        "precision": matrix,
    }


def _dataset(
    arrays: dict[str, np.ndarray],
    dims: Mapping[str, Sequence[str]],
    coords: dict[str, Any],
    chains: int | None,
) -> Any:
    """Unless `chains` is None, each array's first axis runs through the chains' draws."""
    dataset = optional("xarray").Dataset()
    for name, array in arrays.items():
        own = dims.get(name, [f"{name}_dim_{axis}" for axis in range(array.ndim - 1)])
        if chains:
            own, array = ["chain", "draw", *own], array.reshape(chains, -1, *array.shape[1:])
        dataset[name] = own, array
    sizes = dataset.sizes.items()
    return dataset.assign_coords(
        {name: list(coords.get(name, range(size))) for name, size in sizes}
    )


def _data(groups: dict[str, Any], attrs: dict[str, Any]) -> Any:
    arviz, xarray = optional("arviz"), optional("xarray")
    old = arviz.__version__.startswith("0.")
    data = arviz.InferenceData(**groups) if old else xarray.DataTree.from_dict(groups)
    data.attrs = dict(attrs)
    return data


def exported_rows(scaled: ScaledFit, total_draws: int, max_rows: int | None) -> np.ndarray:
    """The rows that get a log likelihood and predictions. The choice is the same for every fit."""
    n_rows, columns = scaled.source.table.values.shape
    each = len(scaled.prior.groups) * len(scaled.summary.count) * (columns + 1)
    if total_draws * each > MOST_GROUP_CELLS:
        most = MOST_GROUP_CELLS // each
        raise ValueError(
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
    return np.sort(np.random.default_rng(0).choice(n_rows, min(most, n_rows), replace=False))


def _log_likelihood(draws: Draws, source: Source, rows: np.ndarray) -> np.ndarray:
    """ln p(row | draw) in the user's units, (draws, rows)."""
    jacobian = ~np.isnan(source.table.values[rows]) @ np.log(source.units.spread)
    joint, size = draws.log_joint(), max(_CELLS_AT_A_TIME // (draws.mean[0].size * len(rows)), 1)
    parts = (take(joint, slice(start, start + size)) for start in range(0, len(draws.mean), size))
    return np.concatenate([logsumexp(source.logits(p, rows), axis=1) for p in parts]) - jacobian
