"""The table of components, as text."""

import math
from collections.abc import Sequence

import numpy as np

_WIDTH = 100


def components_table(
    shown: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
    names: Sequence[str],
    means: np.ndarray,
    deviations: np.ndarray,
) -> str:
    """One line for each component in `shown`. Columns that do not fit wrap to a further table."""
    index = _aligned("component", [str(k) for k in shown])
    tables = [
        [
            index,
            _aligned("weight", [f"{weight:.4f}" for weight in weights[shown]]),
            _aligned("rows", [f"{count:,.1f}" for count in counts[shown]]),
        ]
    ]
    for j, name in enumerate(names):
        column = _aligned(name, _means_and_deviations(means[shown, j], deviations[shown, j]))
        if sum(len(cells[0]) + 2 for cells in [*tables[-1], column]) > _WIDTH:
            tables.append([index])
        tables[-1].append(column)
    blocks = ["\n".join(map("  ".join, zip(*table, strict=True))) for table in tables]
    return "\n\n".join([*blocks, "Each column shows mean (standard deviation)."])


def _means_and_deviations(means: np.ndarray, deviations: np.ndarray) -> list[str]:
    """Enough digits to show three of the smallest deviation."""
    decimals = 2 - math.floor(math.log10(deviations.min(initial=1e300)))
    pairs = zip(means, deviations, strict=True)
    if -6 <= decimals <= 8 and np.abs(means).max() < 1e16:
        places = max(decimals, 0)
        return [f"{mean:z.{places}f} ({deviation:.{places}f})" for mean, deviation in pairs]
    return [f"{mean:.6g} ({deviation:.3g})" for mean, deviation in pairs]


def _aligned(heading: str, cells: list[str]) -> list[str]:
    cells = [heading if heading.isprintable() else repr(heading), *cells]
    width = max(map(len, cells))
    return [cell.rjust(width) for cell in cells]
