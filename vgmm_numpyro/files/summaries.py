"""Rows at the top or the foot of a table that summarise the rest, such as means and totals.

Every way to cut some rows off the two ends is tried. A row counts as evidence for a cut if it
equals a statistic of the rows that remain, and the more so, the less likely that is by chance.
"""

import re

import numpy as np

from vgmm_numpyro.files.sheet import Sheet

END_ROWS = 15  # The most summary rows at each end
_SUSPECT, _SURE = 2e-3, 1e-4  # Below these chances of a coincidence, rows may be summaries, and are
_STATISTICS = 15  # A real row has so many ways to be a coincidence.
_NAMED = re.compile(r"(?i)\s*(grand )?(totals?|sum|mean|average|median|sd|std|min|max|count)\W*")


def label_rarity(sheet: Sheet, filled: np.ndarray) -> np.ndarray:
    """The chance that a row of data is as set apart as each: by a lone label or an empty row."""
    after_gap = np.append(False, ~filled[:-1])
    rarity = np.where(after_gap, after_gap.mean(), 1)
    for column in sheet.columns.values():
        lone = [s for s, n in column.shapes.items() if n == 1 and s not in column.numbers]
        worded = column.where(shape for shape in lone if not re.search(r"\d", shape))
        rarity[worded] = np.minimum(rarity[worded], len(lone) / len(rarity))
        rarity[column.where(filter(_NAMED.fullmatch, lone))] = 0
    return rarity.clip(10 * _SUSPECT)


@np.errstate(all="ignore")  # A statistic that overflows equals nothing.
def summary_rows(values: np.ndarray, rarity: np.ndarray) -> tuple[np.ndarray, bool]:
    """Which rows of (N, D) values are summaries, and whether that is beyond doubt."""
    n, depths = len(values), range(END_ROWS + 1)
    most = max(min(n - 4, 2 * n // 3), 0)  # A few rows have too many statistics in common.
    cuts = [(top, n - foot) for top in depths for foot in depths if top + foot <= most]
    starts, stops = np.array(cuts).T[..., None]
    is_end = (np.arange(n) < END_ROWS) | (np.arange(n) >= n - END_ROWS)
    ends, values = np.flatnonzero(is_end), np.where(np.isfinite(values), values, np.nan)
    cut_off = (ends < starts) | (ends >= stops)  # (cuts, ends)

    margins, logs = _rounding(values[ends]), np.zeros((_STATISTICS, *cut_off.shape))
    equal = np.ones(logs.shape, bool)
    for column, own, margin in zip(values.T, values[ends].T, margins.T, strict=True):
        if np.isfinite(column).sum() > 3:
            found = _statistics(column[~is_end], np.where(cut_off, np.nan, own), stops - starts)
            error = np.abs(found - own)
            error[0] -= 1e-3 * np.abs(own)  # A total may be of values that were rounded later.
            against = np.log(_STATISTICS) * np.isfinite(own)
            logs += np.where(error <= margin, np.log(_chance(column, own, margin)), against)
            equal &= (error <= margin) | np.isnan(own)
    exact, chance = np.asarray(equal.any(0)), _STATISTICS * np.exp(logs.min(0).clip(max=0))
    for end in np.flatnonzero((chance < 1).any(0)):
        alike = (np.abs(values - values[ends[end]]) <= margins[end]) | np.isnan(margins[end])
        if alike.all(1).sum() > 1:  # A row that is just like another shows nothing.
            chance[:, end] = _STATISTICS
    # A label counts for a row that equals a statistic. Another it only draws in with such rows.
    labelled = np.minimum(chance, 3) * rarity[ends] ** 2
    chance = np.where(exact, labelled, np.maximum(chance * rarity[ends], np.minimum(chance, 0.9)))

    overall = np.where(cut_off & np.isfinite(values[ends]).any(1), chance, 1).prod(1)
    best = np.lexsort((sizes := cut_off.sum(1), overall))[0]
    is_end[ends] = cut_off[best] & (overall[best] < _SUSPECT)
    needed = (overall[sizes < sizes[best]] > 50 * overall[best]).all()
    return is_end, bool(overall[best] < _SURE and needed and exact[best, cut_off[best]].all())


def _statistics(middle: np.ndarray, ends: np.ndarray, n_rows: np.ndarray) -> np.ndarray:
    """Those of the `middle` values joined with each row of `ends`, as (statistics, cuts, 1)."""
    middle = np.sort(middle[~np.isnan(middle)])
    n = len(middle) + np.isfinite(ends).sum(1, keepdims=True)
    total = middle.sum() + np.nansum(ends, 1, keepdims=True)
    mean, centre = total / n, middle.sum() / max(len(middle), 1)
    squares = np.square(middle - centre).sum() + len(middle) * np.square(centre - mean)
    squares += np.nansum(np.square(ends - mean), 1, keepdims=True)

    def quantile(share: float) -> np.ndarray:
        below = max(int(share * len(middle)) - 2 * END_ROWS - 1, 0)  # Ends move it no further.
        near = np.tile(middle[below : below + 4 * END_ROWS + 4], (len(ends), 1))
        near, place = np.sort(np.hstack([near, ends])), share * (n - 1).clip(0) - below
        low, high = (np.take_along_axis(near, f(place).astype(int), 1) for f in (np.floor, np.ceil))
        return low + (high - low) * (place % 1)

    order = [quantile(share) for share in (0, 0.25, 0.5, 0.75, 1)]
    variances = [squares / n, squares / (n - 1)]
    spreads = [*variances, *np.sqrt([*variances, variances[1] / n]), order[-1] - order[0]]
    return np.array([total, mean, n, n_rows, *order, *spreads])


def _chance(column: np.ndarray, own: np.ndarray, margin: np.ndarray) -> np.ndarray:
    """How likely a row of data is to come within the `margin` of each of these values."""
    known = np.sort(column[~np.isnan(column)])
    low, centre, high = known[np.arange(1, 4) * len(known) // 4]
    distance = np.abs(own - centre)

    def share(reach: np.ndarray, around: np.ndarray) -> np.ndarray:
        within = known.searchsorted(around + reach, "right") - known.searchsorted(around - reach)
        return within / len(known)

    near, further = share(margin, own) - 1 / len(known), 1 - share(distance * (1 - 1e-9), centre)
    density = margin / np.maximum(distance, high - low) * np.maximum(further, 1 / len(known))
    # Values that rows share tend to go together across columns, so they count for less.
    return np.where(near > 0, np.maximum(3 * near, 0.01), 4 * density).clip(1e-12, 1)


def _rounding(values: np.ndarray) -> np.ndarray:
    """How far each value may have been rounded: 0.005 for 3.25, 5 for 4200, but 0.5 for 40."""
    steps = 10.0 ** np.arange(-12, 13)[:, None, None]
    whole = np.isclose((values / steps).round() * steps, values, rtol=1e-14, atol=0)
    fits = whole & (steps <= np.maximum(np.abs(values) / 100, 1))
    return np.where(fits, steps, 0).max(0) / 2 + 1e-12 * np.abs(values)
