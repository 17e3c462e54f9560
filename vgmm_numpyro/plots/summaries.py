"""Pictures of a fit that need no rows."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from vgmm_numpyro.api.fit import Fit
from vgmm_numpyro.plots import style

_MOST_GROUPS = 200


def weights(fit: Fit, *, ax: Any = None) -> Any:
    """Each component's weight, in its cluster's colour. Weights that vary show as a dot a group."""
    ax, places = style.axes(ax), np.arange(fit.n_components)
    ax.bar(places, fit.weights, color=style.component_colours(fit))
    if "weights" in fit.prior.vary:
        each = fit.group_weights[:: len(fit.groups) // _MOST_GROUPS + 1]
        across = places + np.linspace(-0.3, 0.3, len(each))[:, None]
        ax.plot(across.ravel(), each.ravel(), ".", color="black", ms=4, alpha=0.6)
        style.remark(ax, "Each dot is a group.")
    ax.set_xlim(-0.7, fit.n_components - 0.3)
    return _counted(ax, "Component", "Weight")


def tree(fit: Fit, *, ax: Any = None) -> Any:
    """How the components join. A cut at height n gives `fit.clusters(x, n)`."""
    ax, leaves, joins = style.axes(ax), fit.tree.leaves, fit.tree.joins
    size, colours = len(leaves), style.component_colours(fit)[leaves]
    below = {leaf: [leaf] for leaf in range(size)}
    for first, second in joins:
        below[first] += below.pop(second)
    places, heights = np.argsort(below[0]).astype(float), np.full(size, size + 0.5)
    ax.scatter(places, heights, 15 + 300 * fit.weights[leaves], colours, zorder=3, clip_on=False)
    ax.set_xticks(np.arange(size), leaves[below[0]], size="small" if size < 30 else "xx-small")
    for (first, second), height in zip(joins, np.arange(size - 0.5, 1, -1), strict=True):
        across = places[[first, first, second, second]]
        colour = colours[first].copy() if height > fit.n_clusters else style.GREY
        ax.plot(across, [heights[first], height, height, heights[second]], color=colour)
        places[first], heights[first] = across.mean(), height
    ax.plot([places[0]] * 2, [heights[0], 0.5], color=style.GREY)
    ax.axhline(fit.n_clusters, color=style.GREY, ls=":")
    ax.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(xlabel="Component", ylabel="Number of clusters", ylim=(size + 0.9, 0.5))
    ax.set_xlim(-0.7, size - 0.3)
    style.remark(ax, "The dotted line is the fit's cut. A dot's area shows its weight.")
    return ax


def elbo(fit: Fit, *, ax: Any = None) -> Any:
    """The bound through the last ascent, which starts where the search ended."""
    ax, trace = style.axes(ax), fit.elbo_trace
    ax.plot(
        np.arange(1, len(trace) + 1),
        trace - fit.elbo,
        ".-" if len(trace) < 60 else "-",
        color=style.colours(0),
    )
    if fit.learned and (np.diff(trace) < 0).any():
        style.remark(ax, "It can dip while the prior is learned.")
    return _counted(
        ax,
        "Iteration" if len(trace) == fit.n_iter else "Round of steps",
        "ELBO, less its final value",
    )


def scores(fit: Fit, *, ax: Any = None) -> Any:
    """The best score seen at each K, against the chosen one's. Within 2 or 3 is a close call."""
    ax, sizes = style.axes(ax), np.array(list(fit.scores))
    gaps = np.array(list(fit.scores.values())) - fit.scores[fit.n_components]
    ax.plot(sizes, gaps, ".-", color=style.GREY)
    ax.plot(fit.n_components, 0, "o", color=style.colours(0))
    ax.set_yscale("symlog", linthresh=10)
    ax.set(
        xlim=(sizes.min() - 0.7, sizes.max() + 0.7),
        ylim=(min(2 * gaps.min(), -10), max(2 * gaps.max(), 2)),
    )
    ax.yaxis.set_major_formatter("{x:,.0f}")
    return _counted(ax, "Number of components", "Score, less the chosen one's")


def _counted(ax: Any, across: str, up: str) -> Any:
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(xlabel=across, ylabel=up)
    return ax
