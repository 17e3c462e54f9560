"""The printed form of a fit."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from vgmm_numpyro.data.table import column_labels
from vgmm_numpyro.fitted import Fitted
from vgmm_numpyro.mixture.summary import active

_WIDTH = 100
_PRINTED_GROUPS = 6

Column = list[str]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def describe(fit: Fitted, max_columns: int | None) -> str:
    n_columns, shown = fit.means.shape[1], active(fit.counts)
    names = column_labels(fit.columns, n_columns)
    means, variances = fit.means[shown], fit.covariances[shown].diagonal(0, 1, 2)
    columns = size_columns(fit, shown)
    columns += map(data_column, names[:max_columns], means.T, variances.T)
    state = "converged after" if fit.converged else "NOT CONVERGED after"
    lines = [
        f"Gaussian mixture of {counted(fit.n_active, 'component')} in "
        f"{counted(fit.n_clusters, 'cluster')}, with {fit.prior.covariance} covariances",
        f"Fitted to {counted(fit.n_rows, 'row')} of {counted(n_columns, 'column')}: "
        f"ELBO {fit.elbo:.6f}, {state} {counted(fit.n_iter, 'iteration')}",
        f"\n{table(columns)}\n",
        "Each column shows mean (standard deviation).",
        nearby_scores(fit.scores, fit.n_components),
    ]
    coarse = np.flatnonzero((fit.prior.blur > variances / 10).any(0))
    if steps := ", ".join(f"{names[j]} to {fit.prior.resolution[j]:.3g}" for j in coarse):
        lines.append(f"Rounding widens some components: {steps}. See Prior.resolution.")
    if empty := fit.n_components - fit.n_active:
        lines.append(f"Not shown: {counted(empty, 'empty component')}.")
    if hidden := n_columns - len(names[:max_columns]):
        lines.append(f"Not shown: {counted(hidden, 'more column')}; see describe().")
    if fit.groups:
        lines += [f"\nHow the {counted(len(fit.groups), 'group')} differ:"]
        lines += [f"\n{table(group_columns(fit, shown))}\n"]
    if "means" in fit.prior.vary:
        lines.append("Shift: how far a group's mean lies from the groups' average, in deviations.")
    return "\n".join(filter(None, lines))


def size_columns(fit: Fitted, shown: np.ndarray) -> list[Column]:
    cluster_of = dict(zip(fit.clustering.members, fit.clustering.labels, strict=True))
    owners = _aligned("cluster", [str(cluster_of.get(k, "shared")) for k in shown])
    if fit.prior.classes:
        names = [fit.prior.classes[k] for k in shown]
        owners = _aligned("class", ["" if name is None else str(name) for name in names])
    return [
        _aligned("component", [str(k) for k in shown]),
        owners,
        _aligned("weight", [f"{weight:.4f}" for weight in fit.weights[shown]]),
        _aligned("rows", [f"{count:,.1f}" for count in fit.counts[shown]]),
    ]


def group_columns(fit: Fitted, shown: np.ndarray) -> list[Column]:
    """Each of a few groups' weights, or the range of many, and how far the means move."""
    columns, weights = [_aligned("component", [str(k) for k in shown])], fit.group_weights[:, shown]
    headings = [f"weight in {name}" for name in fit.groups]
    if len(headings) > _PRINTED_GROUPS:
        headings = ["weight: lowest tenth", "median", "highest tenth"]
        weights = np.quantile(weights, [0.1, 0.5, 0.9], axis=0)
    if "weights" in fit.prior.vary:
        columns += map(_aligned, headings, ([f"{w:.4f}" for w in row] for row in weights))
    if fit.posterior.group_means is not None:
        white = fit.posterior.group_means.offset @ fit.posterior.components.precision_root
        shifts = np.sqrt(white.var(1).sum(-1))
        columns.append(_aligned("shift", [f"{shift:.2f}" for shift in shifts[shown]]))
    return columns


def data_column(name: str, means: np.ndarray, variances: np.ndarray) -> Column:
    """Mean (standard deviation), with enough digits to show three of the smallest deviation."""
    decimals = 2 - math.floor(math.log10(variances.min()) / 2)
    pairs = zip(means, np.sqrt(variances), strict=True)
    if -6 <= decimals <= 8 and np.abs(means).max() < 1e16:
        places = max(decimals, 0)
        return _aligned(name, [f"{mean:z.{places}f} ({sd:.{places}f})" for mean, sd in pairs])
    return _aligned(name, [f"{mean:.6g} ({sd:.3g})" for mean, sd in pairs])


def table(columns: Sequence[Column]) -> str:
    """Columns that do not fit the page wrap to a further table, beside the first column."""
    tables = [[columns[0]]]
    for column in columns[1:]:
        if sum(len(cells[0]) + 2 for cells in [*tables[-1], column]) > _WIDTH:
            tables.append([columns[0]])
        tables[-1].append(column)
    return "\n\n".join("\n".join(map("  ".join, zip(*part, strict=True))) for part in tables)


def nearby_scores(scores: Mapping[int, float], chosen: int) -> str:
    near = [size for size in scores if 0 < abs(size - chosen) <= 2]
    gaps = ", ".join(f"{scores[size] - scores[chosen]:+.1f} at K = {size}" for size in near)
    return f"Scores against K = {chosen}: {gaps}." if near else ""


def _aligned(heading: str, cells: list[str]) -> Column:
    cells = [text if text.isprintable() else repr(text) for text in (heading, *cells)]
    width = max(map(len, cells))
    return [cell.rjust(width) for cell in cells]
