"""Draws with named dimensions, in the container that the installed ArviZ wants."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from vgmm_numpyro.api.fit import Fit
from vgmm_numpyro.data.categories import name_array
from vgmm_numpyro.data.table import Names, column_labels
from vgmm_numpyro.errors import InputError
from vgmm_numpyro.parts.prior import Prior
from vgmm_numpyro.support.extras import optional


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
    skipped = ("assignment", "x", "label", "gap_mean", "gap_precision", "scale_rate")
    kept = {n: np.asarray(a) for n, a in sites.items() if n not in skipped and np.size(a)}
    known = dimensions(fit.prior)
    if fit.prior.covariance != "full":
        del known["precision"]  # The site holds only the free entries.
    coords = coordinates(fit.prior, fit.columns)
    return arviz_data({"posterior": labelled(kept, {**known, **(dims or {})}, coords, chains)}, {})


def coordinates(prior: Prior, columns: Names | None) -> dict[str, Any]:
    # ArviZ 1 keeps the dimensions "row" and "column" for its grids of plots.
    names = column_labels(columns, len(prior.resolution))
    components = range(len(prior.concentration))
    groups = name_array(prior.groups)
    groups = np.array(list(map(str, groups))) if groups.dtype == object else groups
    return {
        "component": components,
        "feature": names,
        "other_feature": names,
        "group": list(groups),
    }


def dimensions(prior: Prior) -> dict[str, Sequence[str]]:
    matrix = ["component", "feature", "other_feature"]
    return {
        "weights": ["group", "component"] if "weights" in prior.vary else ["component"],
        "mean": matrix[:2],
        "group_mean": ["group", *matrix[:2]],
        "covariance": matrix,
        "precision": matrix,
    }


def labelled(
    arrays: dict[str, np.ndarray],
    dims: Mapping[str, Sequence[str]],
    coords: dict[str, Any],
    chains: int | None,
) -> Any:
    """Unless `chains` is None, each array's first axis runs through the chains' draws."""
    dataset = optional("xarray").Dataset()
    for name, array in arrays.items():
        own = dims.get(name, [f"{name}_dim_{axis}" for axis in range(array.ndim - 1)])
        if len(own) != array.ndim - bool(chains):
            raise InputError(
                f"{name} has the shape {array.shape}, where one axis of draws and then {list(own)} "
                "were expected; join the chains along the first axis, and pass their number"
            )
        if chains:
            own, array = ["chain", "draw", *own], array.reshape(chains, -1, *array.shape[1:])
        dataset[name] = own, array
    sizes = dataset.sizes.items()
    return dataset.assign_coords(
        {name: list(coords.get(name, range(size))) for name, size in sizes}
    )


def arviz_data(groups: dict[str, Any], attrs: dict[str, Any]) -> Any:
    arviz, xarray = optional("arviz"), optional("xarray")
    old = arviz.__version__.startswith("0.")
    data = arviz.InferenceData(**groups) if old else xarray.DataTree.from_dict(groups)
    data.attrs = dict(attrs)
    return data
