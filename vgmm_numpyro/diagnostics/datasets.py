"""Draws with named dimensions, in the container that the installed ArviZ wants."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from vgmm_numpyro.api.fit import Fit
from vgmm_numpyro.data.arguments import whole_number
from vgmm_numpyro.diagnostics.dimensions import Arrays, Dimensions
from vgmm_numpyro.errors import InputError
from vgmm_numpyro.support.extras import optional

MOST_CELLS = 2**25  # draws * rows * (D + 1), which is 256 MiB
_MOST_PRIOR_CELLS, _FEWEST_PRIOR_DRAWS = 2**24, 100
_OF_PRIOR = ("prior", "prior_predictive")
_BY_ROW = ("log_likelihood", "posterior_predictive", "prior_predictive", "observed_data")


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
    from vgmm_numpyro.ppl.rows import HIDDEN_SITES  # `to_arviz` need not wait for NumPyro.

    skipped = ("x", "label", *HIDDEN_SITES)
    kept = {n: np.asarray(a) for n, a in sites.items() if n not in skipped and np.size(a)}
    if np.ndim(kept.get("mean", 0)) > 3 and "mean" not in (dims or {}):
        raise InputError(
            "mean has too many axes; join the chains along the first and pass their number, "
            "or if it was drawn in a plate, name its axes in dims"
        )
    if any(len(draws) % whole_number("chains", chains, 1) for draws in kept.values()):
        raise InputError(f"the draws cannot be shared evenly among {chains} chains")
    dimensions = Dimensions(fit.prior, fit.columns, fit.n_components, dims or {})
    return arviz_data({"posterior": kept}, dimensions, chains, np.arange(0), {})


def arviz_data(
    groups: dict[str, Arrays],
    dimensions: Dimensions,
    chains: int,
    rows: np.ndarray,
    attrs: dict[str, Any],
) -> Any:
    """As a `DataTree`."""
    optional("arviz")
    xarray = optional("xarray")
    coordinates, datasets = dimensions.coordinates | {"observation": list(rows)}, {}
    for group, arrays in groups.items():
        dataset = xarray.Dataset(attrs=attrs if group == "posterior" else {})
        leading = [] if group == "observed_data" else ["chain", "draw"]
        for name, array in arrays.items():
            if leading:
                array = array.reshape(1 if group in _OF_PRIOR else chains, -1, *array.shape[1:])
            shape = array.shape[len(leading) :]
            if group in _BY_ROW:
                dims = _of_data(name, shape, coordinates)
            else:
                dims = dimensions.of(name, shape) if group in ("posterior", "prior") else []
            dataset[name] = leading + dims, array.reshape(array.shape[: len(leading + dims)])
        known = {n: c for n, c in coordinates.items() if len(c) == dataset.sizes.get(n)}
        datasets[group] = dataset.assign_coords(
            {n: range(s) for n, s in dataset.sizes.items()} | known
        )
    data = xarray.DataTree.from_dict(datasets)
    data.attrs = dict(attrs)
    return data


def exported_rows(x: np.ndarray, total_draws: int, max_rows: int | None) -> np.ndarray:
    """The rows that get a log likelihood and predictions. The choice is the same for every fit."""
    n_rows, columns = x.shape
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
    return rows[~np.isnan(x[rows]).all(1)]


def prior_draws(groups: dict[str, Arrays]) -> int:
    """As many as the posterior has, or fewer where they are large."""
    arrays = [*groups["posterior"].values(), *groups["posterior_predictive"].values()]
    most = _MOST_PRIOR_CELLS // sum(array[0].size for array in arrays)
    return min(len(arrays[0]), max(most, _FEWEST_PRIOR_DRAWS))


def _of_data(name: str, shape: tuple[int, ...], coordinates: dict[str, list[Any]]) -> list[str]:
    across = "x_column" if "x_column" in coordinates else "feature"
    n_rows, columns = len(coordinates["observation"]), len(coordinates[across])
    dims = [f"{name}_dim_{axis}" for axis in range(len(shape))]
    if shape[:1] != (n_rows,):
        return dims
    if shape[1:] == (1,):  # So that the rows have the shape of their likelihood, for LOO-PIT.
        return ["observation"]
    return ["observation", *([across] if shape[1:] == (columns,) else dims[1:])]
