"""What the pictures share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from vgmm_numpyro.api.fit import Fit

GREY = "#777777"
_OKABE_ITO = ["#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00"]  # Colour-blind safe
_COLOURS = np.concatenate(
    [to_rgba_array(_OKABE_ITO), colormaps["tab20b"](np.arange(0, 60, 3) % 20)]
)
_MOST_IN_A_LEGEND, _LONGEST_LABEL = 12, 40


def blank_figure(width: float = 6.4, height: float = 4.4) -> Figure:
    """A figure that pyplot does not know of, for saving."""
    return Figure((width, height), layout="constrained")


def pyplot_figure(width: float = 6.4, height: float = 4.4) -> Figure:
    from matplotlib import pyplot

    return pyplot.figure(figsize=(width, height), layout="constrained")


def axes(ax: Any) -> Any:
    return pyplot_figure().subplots() if ax is None else ax


def colours(index: Any) -> Any:
    return _COLOURS[np.asarray(index) % len(_COLOURS)]


def component_colours(fit: Fit) -> np.ndarray:
    """Each component's cluster's, or grey if it has none."""
    found = to_rgba_array([GREY] * fit.n_components)
    found[list(fit.clustering)] = colours(list(fit.clustering.values()))
    return found


def literal(name: Any) -> str:
    """A name as a label. Matplotlib would read what lies between dollar signs as maths."""
    text = " ".join(str(name).split())
    text = text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 1] + "\u2026"
    return text.replace("$", r"\$")


def legend(holder: Any, names: Sequence[Any], beside: bool = True) -> None:
    """For the first so many colours, unless they are too few to need one or too many to read."""
    if 1 < len(names) <= _MOST_IN_A_LEGEND:
        dots = [
            Line2D([], [], marker="o", ls="", color=colours(index)) for index in range(len(names))
        ]
        placement = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if beside else {}
        holder.legend(
            dots,
            [f" {literal(name)}" for name in names],
            fontsize="small",
            handletextpad=0,
            frameon=False,
            **placement,
        )


def remark(ax: Any, text: str) -> None:
    ax.set_title(text, loc="left", size="small", color=GREY)


def scatter(ax: Any, points: np.ndarray, labels: np.ndarray) -> None:
    """Smaller and fainter as there are more."""
    size, alpha = np.clip(4000 / len(points), 3, 16), np.clip(1500 / len(points), 0.35, 0.85)
    ax.scatter(
        *points.T, s=size, c=colours(labels), alpha=alpha, lw=0, rasterized=len(points) > 2000
    )
