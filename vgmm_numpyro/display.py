"""The printed form of a fit."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from vgmm_numpyro.mixture.clusters import Clusters

_WIDTH = 100

Column = list[str]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def size_columns(
    shown: np.ndarray, clusters: Clusters, weights: np.ndarray, counts: np.ndarray
) -> list[Column]:
    cluster_of = dict(zip(clusters.members, clusters.labels, strict=True))
    return [
        _aligned("component", [str(k) for k in shown]),
        _aligned("cluster", [str(cluster_of.get(k, "shared")) for k in shown]),
        _aligned("weight", [f"{weight:.4f}" for weight in weights[shown]]),
        _aligned("rows", [f"{count:,.1f}" for count in counts[shown]]),
    ]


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


def nearby_scores(scores: dict[int, float], chosen: int) -> str:
    near = [size for size in scores if 0 < abs(size - chosen) <= 2]
    gaps = ", ".join(f"{scores[size] - scores[chosen]:+.1f} at K = {size}" for size in near)
    return f"Scores against K = {chosen}: {gaps}." if near else ""


def _aligned(heading: str, cells: list[str]) -> Column:
    cells = [heading if heading.isprintable() else repr(heading), *cells]
    width = max(map(len, cells))
    return [cell.rjust(width) for cell in cells]
