"""Pictures of several methods side by side, from `vg.compare`."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from vgmm_numpyro.plots import style

_PANELS_ACROSS, _BINS = 4, 30
_DASHES = ("-", "--", "-.", ":")


def traces(by_method: Mapping[str, np.ndarray], other_bounds: Collection[str], ax: Any) -> Any:
    """Each optimiser's seconds and ELBO."""
    ax = style.axes(ax)
    for method, trace in by_method.items():
        other = method in other_bounds
        label = f" {style.literal(method)}" + " (a different bound)" * other
        ax.plot(*trace[trace[:, 0] > 0].T, ".:" if other else ".-", label=label)
    ax.set(xscale="log", xlabel="Seconds", ylabel="ELBO")
    ax.legend()
    return ax


def marginals(draws: Mapping[str, Mapping[str, np.ndarray]]) -> np.ndarray:
    """A panel for each parameter, with a line for each method's draws of it."""
    across = min(len(draws), _PANELS_ACROSS)
    down = -(-len(draws) // across)
    figure = style.pyplot_figure(2.8 * across + 1.2, 2.1 * down)
    axes = [figure.add_subplot(down, across, n + 1) for n in range(len(draws))]
    for ax, (name, by_method) in zip(axes, draws.items(), strict=True):
        everything = np.concatenate(list(by_method.values()))
        edges = np.histogram_bin_edges(
            everything, _BINS, np.quantile(everything, [0.001, 0.999]).tolist()
        )
        heights = [np.histogram(a, edges)[0] / len(a) / np.diff(edges) for a in by_method.values()]
        for n, own in enumerate(heights):
            ax.plot((edges[1:] + edges[:-1]) / 2, own, color=style.colours(n), ls=_DASHES[n % 4])
        peaks = np.max(heights, axis=1)  # A guide that is a point must not flatten the others.
        ax.set(yticks=[], ylim=(0, 1.05 * min(peaks.max(), 4 * np.median(peaks))))
        ax.set_title(style.literal(name), size="small")
        ax.locator_params(axis="x", nbins=4)
    style.legend(axes[across - 1], list(by_method))
    return np.array(axes)
