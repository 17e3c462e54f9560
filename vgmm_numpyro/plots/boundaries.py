"""Where a classifier or a fit changes its mind."""

from __future__ import annotations

from typing import Any

import numpy as np

from vgmm_numpyro.api.fit import Fit
from vgmm_numpyro.data.categories import Categories
from vgmm_numpyro.data.reading import as_table
from vgmm_numpyro.data.table import column_labels
from vgmm_numpyro.errors import InputError
from vgmm_numpyro.plots import style
from vgmm_numpyro.plots.sample import Shown

_GRID = 300


def boundaries(model: Any, x: Any, y: Any = None, *, ax: Any = None) -> Any:
    """The regions of a `Fit`'s clusters or of a `Discriminant`'s classes, over two columns.

    The rows take the colours of their classes `y`, or else of the regions that they lie in.
    """
    is_fit = isinstance(model, Fit)
    fitted = model.columns if is_fit else tuple(getattr(model, "feature_names_in_", ()))
    table, ax = as_table(x, fitted), style.axes(ax)
    if table.values.shape[1] != 2:
        raise InputError(f"boundaries draws a model of two columns, not {table.values.shape[1]}")
    names = tuple(model.cluster_names if is_fit else model.classes_.tolist())

    def chances(rows: np.ndarray) -> np.ndarray:
        return np.asarray(model.cluster_proba(rows) if is_fit else model.predict_proba(rows))

    labels = chances(table.values).argmax(1)
    if y is not None:
        known = Categories.of("y", y, table.n_rows).among(names, "y", strict=True)
        labels = np.where(known < 0, labels, known)
    shown = Shown.of(table.values, labels)
    grid = np.meshgrid(*(np.linspace(*shown.limits(j), _GRID) for j in (0, 1)))
    logs = np.log(chances(np.reshape(grid, (2, -1)).T) + 1e-300).T.reshape(-1, _GRID, _GRID)
    winners = logs.argmax(0)
    extent = (*shown.limits(0), *shown.limits(1))
    ax.imshow(style.colours(winners), extent=extent, origin="lower", aspect="auto", alpha=0.15)
    for k in np.unique(winners)[1:]:
        ax.contour(*grid, logs[k] - np.delete(logs, k, 0).max(0), [0], colors="black", linewidths=1)
    style.scatter(ax, shown.values, shown.labels)
    across, up = map(style.literal, column_labels(table.names, 2))
    ax.set(xlabel=across, ylabel=up, xlim=extent[:2], ylim=extent[2:])
    style.remark(ax, shown.caveats([0, 1]))
    style.legend(ax, names)
    return ax
