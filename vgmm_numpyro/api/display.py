"""A fit in words and tables."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from vgmm_numpyro.api.account import Account, Column, Section, column_of, printable
from vgmm_numpyro.data.table import column_labels, rounding_noise

if TYPE_CHECKING:
    from vgmm_numpyro.api.fit import Fit

_PRINTED_GROUPS = _PRINTED_LEVELS = 6
_LEAST_RELEVANCE = 0.005


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def account(fit: Fit, max_columns: int | None) -> Account:
    shown, components = fit.summary.active, fit.posterior.components
    measured = components.measured
    means = variances = np.zeros((len(shown), 0))
    if measured:
        means, variances = measured.mean[shown], measured.variances[shown]
    names = measured_labels(fit, means.shape[1])
    columns = [
        *size_columns(fit, shown),
        *map(data_column, names[:max_columns], means.T, variances.T, strict=False),
    ]
    state = "converged after" if fit.converged else "NOT CONVERGED after"
    groups = f" in {counted(len(fit.groups), 'group')}" * bool(fit.groups)
    form = f", with {fit.prior.covariance} covariances" * bool(
        measured and fit.prior.family is None
    )
    heading = [
        f"{components.title} mixture of {counted(fit.n_active, 'component')} in "
        f"{counted(fit.n_clusters, 'cluster')}{form}",
        f"Fitted to {counted(fit.n_rows, 'row')} of {counted(fit.n_columns, 'column')}{groups}: "
        f"ELBO {fit.elbo:.6f}, {state} {counted(fit.n_iter, 'iteration')}",
    ]
    notes = [
        measured and f"Each column shows {measured.printed}.",
        nearby_scores(fit.scores, fit.n_components),
    ]
    if fit.ranks.max() == fit.prior.max_rank < fit.n_columns:
        notes.append("A component uses all the factors that it may; raise Prior.max_rank.")
    if len(fit.clustering) < len(shown):
        notes.append("A shared component lies over several clusters, and belongs to none.")
    if fit.design_effect != 1:
        notes.append(
            f"The design effect is {fit.design_effect:,.1f}: "
            "that much weight, or that many repeats, count as one row."
        )
    noise = rounding_noise(fit.prior.resolution)
    coarse = [
        j for j in np.flatnonzero(fit.prior.resolution) if (noise[j] > variances[:, j] / 10).any()
    ]
    if steps := ", ".join(
        f"{printable(names[j])} to {fit.prior.resolution[j]:.3g}" for j in coarse
    ):
        notes.append(f"Rounding widens some components: {steps}. See Prior.resolution.")
    if empty := fit.n_components - fit.n_active:
        notes.append(f"Not shown: {counted(empty, 'empty component')}.")
    if hidden := len(names) - len(names[:max_columns]):
        notes.append(f"Not shown: {counted(hidden, 'more column')}; see describe().")
    sections = _sections(fit, shown, max_columns)
    return Account(heading, columns, list(filter(None, notes)), sections)


def measured_labels(fit: Fit, count: int) -> list[str]:
    """For so many columns of the measurements' means. A family's may not be the table's."""
    labels = column_labels(fit.columns, fit.n_columns)
    labels = [labels[j] for j in fit.prior.levels.measured] if fit.prior.levels else labels
    return labels if len(labels) == count else column_labels(None, count)


def telling_levels(fit: Fit) -> list[tuple[str, int]]:
    """The heading and place of the levels worth showing, from the most relevant column on."""
    levels, labels, found = fit.prior.levels, column_labels(fit.columns, fit.n_columns), []
    for c, relevance in sorted(enumerate(fit.relevance.values()), key=lambda pair: -pair[1]):
        places = levels.starts[c] + np.arange(levels.sizes[c])
        most = fit.posterior.components.categories.mean[fit.summary.active][:, places].max(0)
        own = [1] if len(places) == 2 else np.sort(np.argsort(-most)[:_PRINTED_LEVELS])
        if relevance >= _LEAST_RELEVANCE or fit.n_active == 1:
            name = labels[levels.categorical[c]]
            found += [(f"{name} = {levels.by_column[c][n]}", places[n]) for n in own]
    return found


def _of_categories(fit: Fit, shown: np.ndarray, max_columns: int | None) -> list[Section]:
    if not (categories := fit.posterior.components.categories):
        return []
    levels, chances = telling_levels(fit), categories.mean[shown]
    columns = [
        column_of(name, [f"{p:.2f}" for p in chances[:, n]]) for name, n in levels[:max_columns]
    ]
    ranked = sorted(fit.relevance.items(), key=lambda pair: -pair[1])
    telling = [f"{printable(str(n))} {r:.0%}" for n, r in ranked if r >= _LEAST_RELEVANCE]
    idle = [printable(str(name)) for name, r in ranked if r < _LEAST_RELEVANCE]
    notes = ["Each column shows the probability of that level."] * bool(columns)
    notes += [f"The components explain this much of each: {_listed(telling, max_columns)}."] * bool(
        telling
    )
    notes += [f"These tell nothing of the components: {_listed(idle, max_columns)}."] * bool(
        idle and len(shown) > 1
    )
    if hidden := len(levels) - len(columns):
        notes.append(f"Not shown: {counted(hidden, 'more level')}; see describe() or levels.")
    return [
        Section("Categories", [column_of("component", [str(k) for k in shown]), *columns], notes)
    ]


def _listed(names: list[str], most: int | None) -> str:
    more = len(names) - len(names[:most])
    return ", ".join(names[:most]) + f" and {more:,} more" * bool(more)


def _sections(fit: Fit, shown: np.ndarray, max_columns: int | None) -> list[Section]:
    sections, numbers = (
        _of_categories(fit, shown, max_columns),
        column_of("component", [str(k) for k in shown]),
    )
    for title, slopes, note in (
        (
            "Slopes",
            mean_slopes(fit, _measured_rows(fit, fit.slopes)),
            "The change in the mean, for one unit of each.",
        ),
        ("Weight slopes", weight_slopes(fit, fit.weight_slopes), "In logits, for one unit."),
    ):
        if columns := [column_of(n, [f"{s:z.4g}" for s in a[shown]]) for n, a in slopes]:
            hidden = len(columns) - len(columns[:max_columns])
            notes = [note] + [f"Not shown: {hidden:,} more; see describe()."] * (hidden > 0)
            sections.append(Section(title, [numbers, *columns[:max_columns]], notes))
    if fit.groups:
        shift = "Shift: how far a group's mean lies from the groups' average, in deviations."
        notes = [shift] * ("means" in fit.prior.vary)
        sections.append(Section("By group", group_columns(fit, shown), notes))
    return sections


def _measured_rows(fit: Fit, slopes: np.ndarray) -> np.ndarray:
    levels = fit.prior.levels
    return slopes[:, np.isin(levels.numeric, levels.measured)] if levels else slopes


def mean_slopes(fit: Fit, slopes: np.ndarray) -> list[tuple[str, np.ndarray]]:
    """Each of (..., K, D, P) slopes under its heading."""
    columns = measured_labels(fit, slopes.shape[-2])
    covariates = getattr(fit.prior.mean_covariates, "labels", [])
    pairs = np.ndindex(slopes.shape[-2:])
    return [(f"{columns[j]} on {covariates[p]}", slopes[..., j, p]) for j, p in pairs]


def weight_slopes(fit: Fit, slopes: np.ndarray) -> list[tuple[str, np.ndarray]]:
    """Each of (..., K, P) slopes under its heading."""
    covariates = getattr(fit.prior.weight_covariates, "labels", [])
    return [(f"logit on {name}", slopes[..., p]) for p, name in enumerate(covariates)]


def size_columns(fit: Fit, shown: np.ndarray) -> list[Column]:
    owners = column_of("cluster", [str(fit.clustering.get(k, "shared")) for k in shown])
    if fit.prior.classes and not fit.cut:
        names = [fit.prior.classes[k] for k in shown]
        owners = column_of("class", ["" if name is None else str(name) for name in names])
    return [
        column_of("component", [str(k) for k in shown]),
        owners,
        column_of("weight", [f"{weight:.4f}" for weight in fit.weights[shown]]),
        column_of("rows", [f"{count:,.1f}" for count in fit.counts[shown]]),
        *[column_of("tail dof", [f"{dof:.3g}" for dof in fit.tail_dof[shown]])]
        * (fit.prior.tail_dof is not None),
        *[column_of("rank", [str(rank) for rank in fit.ranks[shown]])]
        * (fit.prior.factor_precision is not None),
    ]


def group_columns(fit: Fit, shown: np.ndarray) -> list[Column]:
    """Each of a few groups' weights, or the range of many, and how far the means move."""
    columns, weights = (
        [column_of("component", [str(k) for k in shown])],
        fit.group_weights[:, shown],
    )
    headings = [f"weight in {name}" for name in fit.groups]
    if len(headings) > _PRINTED_GROUPS:
        headings = ["weight: lowest tenth", "median", "highest tenth"]
        weights = np.quantile(weights, [0.1, 0.5, 0.9], axis=0)
    if "weights" in fit.prior.vary:
        columns += map(
            column_of, headings, ([f"{w:.4f}" for w in row] for row in weights), strict=True
        )
    if fit.posterior.group_means is not None:
        white = fit.posterior.group_means.offset @ fit.posterior.components.measured.precision_root
        shifts = np.sqrt(white.var(1).sum(-1))
        columns.append(column_of("shift", [f"{shift:.2f}" for shift in shifts[shown]]))
    return columns


def data_column(name: str, means: np.ndarray, variances: np.ndarray) -> Column:
    widths = np.sqrt(variances)
    form = number_format(widths.min(), np.abs(means).max())
    of_width = form if form.endswith("f") else ".3g"
    return column_of(
        name, [f"{m:{form}} ({sd:{of_width}})" for m, sd in zip(means, widths, strict=True)]
    )


def number_format(width: float, largest: float) -> str:
    """With enough digits to show three of `width`."""
    decimals = 2 - math.floor(math.log10(width or 1))
    return f"z.{max(decimals, 0)}f" if -6 <= decimals <= 8 and largest < 1e16 else ".6g"


def nearby_scores(scores: Mapping[int, float], chosen: int) -> str:
    near = [size for size in scores if 0 < abs(size - chosen) <= 2]
    gaps = ", ".join(f"{scores[size] - scores[chosen]:+.1f} at K = {size}" for size in near)
    return f"Scores against K = {chosen}: {gaps}." if near else ""
