"""The rows, coloured by cluster, with the components drawn over them."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from vgmm_numpyro.api.display import measured_labels
from vgmm_numpyro.api.fit import Fit
from vgmm_numpyro.data.arguments import weighted
from vgmm_numpyro.data.extras import Extras
from vgmm_numpyro.data.table import Table, row_slices
from vgmm_numpyro.errors import InputError
from vgmm_numpyro.plots import style
from vgmm_numpyro.plots.lines import lines
from vgmm_numpyro.plots.profile import profile
from vgmm_numpyro.plots.sample import Shown

MOST_PAIRED = 5
_DEVIATIONS = 2
_CHARACTERS_BY_PANEL = 21
_CIRCLE = np.stack([np.cos(turn := np.linspace(0, 2 * np.pi, 100)), np.sin(turn)])


def components(
    fit: Fit,
    x: Any,
    columns: Any = None,
    *,
    groups: Any = None,
    sample_weight: Any = None,
    ax: Any = None,
    **extras: Unpack[Extras],
) -> Any:
    """Two columns, and each component's ellipse at two standard deviations.

    By default they are the two that best tell the components apart.
    """
    scene, ax = _Scene.of(fit, x, groups, sample_weight, extras), style.axes(ax)
    chosen = scene.chosen(columns, 2)
    if len(chosen) != 2:
        raise InputError(f"components draws two columns, not {len(chosen)}; see density and pairs")
    scene.pair(ax, *chosen)
    scene.annotate(ax, chosen)
    return ax


def density(
    fit: Fit,
    x: Any,
    column: Any = None,
    *,
    groups: Any = None,
    sample_weight: Any = None,
    ax: Any = None,
    **extras: Unpack[Extras],
) -> Any:
    """One column's histogram, under the predictive density and each component's part of it."""
    scene, ax = _Scene.of(fit, x, groups, sample_weight, extras), style.axes(ax)
    chosen = scene.chosen(None if column is None else [column], 1)
    scene.single(ax, *chosen)
    ax.set_ylabel("Density")
    style.legend(ax, fit.cluster_names)
    return ax


def pairs(
    fit: Fit,
    x: Any,
    columns: Any = None,
    *,
    groups: Any = None,
    sample_weight: Any = None,
    axes: Any = None,
    **extras: Unpack[Extras],
) -> Any:
    """`components` for each pair of columns, and `density` on the diagonal, as a square of axes.

    By default they are the five that best tell the components apart.
    """
    scene = _Scene.of(fit, x, groups, sample_weight, extras)
    chosen = scene.chosen(columns, MOST_PAIRED if axes is None else len(axes))
    size = len(chosen)
    if axes is None:
        axes = style.pyplot_figure(*_square(size)).subplots(size, size, squeeze=False)
    if np.shape(axes) != (size, size):
        raise InputError(f"{size} columns need {size} x {size} axes, not {np.shape(axes)}")
    wrapped = textwrap.TextWrapper(_CHARACTERS_BY_PANEL, break_on_hyphens=False).fill
    for (down, across), ax in np.ndenumerate(axes):
        if down > across:
            scene.pair(ax, chosen[across], chosen[down])
        elif down == across:
            scene.single(ax, chosen[across])
        else:
            ax.set_axis_off()
        ax.xaxis.set_major_locator(MaxNLocator(3))
        ax.yaxis.set_major_locator(MaxNLocator(4))
        ax.tick_params(
            labelbottom=down == size - 1,
            labelleft=across == 0 < down,
            left=down > across,
            labelsize="small",
        )
        ax.set(
            xlabel=wrapped(ax.get_xlabel()) * (down == size - 1),
            ylabel=wrapped(ax.get_ylabel()) * (across == 0),
        )
    left_out = len(scene.names) - size
    note = f"{size} of the {len(scene.names)} columns. " * (left_out > 0)
    note += scene.shown.caveats(chosen)
    corner = axes[0][-1]
    style.legend(corner, fit.cluster_names, beside=False)
    style.remark(axes[0][0], note.replace(". ", ".\n").strip())
    return axes


def overview(
    fit: Fit, x: Any, *, groups: Any = None, sample_weight: Any = None, **extras: Unpack[Extras]
) -> Figure:
    """A figure of `profile`, `lines`, `density`, `components` or `pairs`, whichever suits."""
    size = min(len(fit.prior.resolution), MOST_PAIRED)
    if not size:
        return profile(fit, ax=style.blank_figure(9).subplots()).figure
    by_row: dict[str, Any] = {"groups": groups, "sample_weight": sample_weight, **extras}
    if fit.prior.mean_covariates or size <= 2:
        draw: Any = lines if fit.prior.mean_covariates else density if size == 1 else components
        draw(fit, x, ax=(figure := style.blank_figure()).subplots(), **by_row)
    else:
        figure = style.blank_figure(*_square(size))
        pairs(fit, x, axes=figure.subplots(size, size), **by_row)
    return figure


def _square(size: int) -> tuple[float, float]:
    return 1.8 * size + 1.2, 1.7 * size + 1


@dataclass(frozen=True)
class _Scene:
    fit: Fit
    table: Table
    shown: Shown
    names: list[str]

    @staticmethod
    def of(fit: Fit, x: Any, groups: Any, sample_weight: Any, extras: Extras) -> _Scene:
        if fit.prior.mean_covariates:
            raise InputError("this fit's means depend on covariates, so draw it with plots.lines")
        if not fit.posterior.components.measured:
            raise InputError(
                "every column of this fit is a category, so draw it with plots.profile"
            )
        table = fit.matching_table(x, extras)
        labels, (table, kept) = fit.clusters(table, groups=groups), weighted(table, sample_weight)
        shown = Shown.of(table.values, labels[kept])
        names = measured_labels(fit, table.n_columns)
        return _Scene(fit, table, shown, list(map(style.literal, names)))

    def chosen(self, columns: Sequence[Any] | None, most: int) -> list[int]:
        if columns is not None:
            return self.fit.measured_positions(columns)
        weights, means = self.fit.weights, self.fit.posterior.components.mean
        between = weights @ (means - weights @ means) ** 2
        within = weights @ self.fit.posterior.components.variances
        return sorted(np.argsort(-between / within, kind="stable")[:most].tolist())

    def pair(self, ax: Any, across: int, up: int) -> None:
        both, fit = [across, up], self.fit
        style.scatter(ax, self.shown.values[:, both], self.shown.labels)
        colours, gaussians = style.component_colours(fit), fit.gaussians
        for k in fit.summary.active:
            variances, axes = np.linalg.eigh(gaussians.covariance_among(k, np.array(both)))
            rim = (
                gaussians.mean[k, both, None]
                + _DEVIATIONS * axes * np.abs(variances) ** 0.5 @ _CIRCLE
            )
            ax.plot(
                *rim, color=colours[k, :3] * 0.7, lw=0.6 + 1.2 * fit.weights[k] / fit.weights.max()
            )
        ax.set(xlim=self.shown.limits(across), ylim=self.shown.limits(up))
        ax.set(xlabel=self.names[across], ylabel=self.names[up])

    def single(self, ax: Any, column: int) -> None:
        limits, fit = self.shown.limits(column), self.fit
        edges = self._edges(column, *limits)
        counts, total = np.zeros(len(edges) - 1), 1e-300
        for part in map(self.table.picked, row_slices(self.table.n_rows, 1)):
            values = part.values[:, column]
            counts += np.histogram(values, edges, weights=part.weights)[0]
            total += (~np.isnan(values) * (1 if part.weights is None else part.weights)).sum()
        heights = counts / total / np.diff(edges)
        ax.stairs(heights, edges, fill=True, color="#d9d9d9")
        column_in_fit = fit.prior.levels.measured[column] if fit.prior.levels else column
        grid, name = (
            np.linspace(*limits, 400),
            fit.columns[column_in_fit] if fit.columns else column_in_fit,
        )
        centres = {keyword: own.centre for keyword, own in fit.prior.covariates.items()}
        law, colours = fit.at(**centres).marginal([name]), style.component_colours(fit)
        parts = np.exp(law.log_joint(grid)) * fit.weights / np.maximum(law.weights, 1e-300)
        for k in fit.summary.active:
            ax.plot(grid, parts[:, k], color=colours[k], lw=1.3)
        ax.plot(grid, parts.sum(1), color="black", lw=1, ls="--")
        top = max(heights.max(), min(parts.sum(1).max(), 2 * heights.max()))
        ax.set(xlim=limits, ylim=(0, 1.08 * top or 1), xlabel=self.names[column])

    def annotate(self, ax: Any, columns: list[int]) -> None:
        style.legend(ax, self.fit.cluster_names)
        style.remark(ax, self.shown.caveats(columns))

    def _edges(self, column: int, low: float, high: float) -> np.ndarray:
        """Bins of rounded values hold a whole number of steps each, or they would show a comb."""
        width = (high - low) / np.clip(2 * self.table.n_rows**0.5, 10, 120)
        if (step := self.fit.prior.resolution[column]) > width / 10:
            value = np.nan_to_num(np.fmin.reduce(self.shown.values[:, column]))
            width = step * max(round(width / step), 1)
            low = value - step / 2 - width * np.ceil((value - low) / width)
        return np.arange(low, high + width, width)
