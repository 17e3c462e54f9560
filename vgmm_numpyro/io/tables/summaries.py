"""Rows at the top or the foot of a table that summarise the rest, such as means and totals.

A cut takes some rows off the two ends. Each of them is compared with the statistics of the rows
that remain, and the cut whose matches are least likely to be a coincidence wins.
"""

import re

import numpy as np

from vgmm_numpyro.io.tables.sheet import Sheet

END_ROWS = 15  # The most summary rows at each end
_ASK_BELOW, _SURE_BELOW = 2e-3, 1e-4  # Chances of a coincidence
_N_STATISTICS = 15  # A row of data has so many ways to match by chance.
_NEIGHBOURS = 3
_NAMED = re.compile(r"(?i)\s*(grand )?(totals?|sum|mean|average|median|sd|std|min|max|count)\W*")


def label_rarity(sheet: Sheet, filled: np.ndarray) -> np.ndarray:
    """The share of rows that are as set apart as each, by a label of its own or an empty row."""
    after_gap = np.append(False, ~filled[:-1])
    rarity = np.where(after_gap, after_gap.mean(), 1)
    for column in sheet.columns.values():
        lone = [s for s, n in column.shapes.items() if n == 1 and s not in column.numbers]
        worded = column.where(shape for shape in lone if not re.search(r"\d", shape))
        rarity[worded] = np.minimum(rarity[worded], len(lone) / len(rarity))
        rarity[column.where(filter(_NAMED.fullmatch, lone))] = 0
    return rarity.clip(0.02)  # A label alone never proves a summary.


@np.errstate(all="ignore")  # A statistic that overflows equals nothing.
def summary_rows(values: np.ndarray, rarity: np.ndarray) -> tuple[np.ndarray, bool]:
    """Which rows of (N, D) values are summaries, and whether that is beyond doubt."""
    n, depths = len(values), range(END_ROWS + 1)
    ends = np.union1d(np.arange(min(END_ROWS, n)), np.arange(max(n - END_ROWS, 0), n))
    most = max(min(n - 4, 2 * n // 3), 0)  # A few rows have too many statistics in common.
    cuts = np.array(
        [
            (ends < top) | (ends >= n - foot)
            for top in depths
            for foot in depths
            if top + foot <= most
        ]
    )
    values = np.where(np.isfinite(values), values, np.nan)
    matches, chance = _compare(values, ends, cuts)

    # A label makes a match all but certain. A row that matches nothing, such as a skewness, gains
    # only enough from its label to go along with rows that do.
    with_match = np.minimum(chance, 3) * rarity[ends] ** 2
    without = np.maximum(chance * rarity[ends], np.minimum(chance, 0.9))
    has_values = np.isfinite(values[ends]).any(1)
    of_cut = np.where(cuts & has_values, np.where(matches, with_match, without), 1).prod(1)

    sizes = cuts.sum(1)
    best = np.lexsort((sizes, of_cut))[0]  # Of equal cuts, the smallest
    summaries = np.zeros(n, bool)
    summaries[ends] = cuts[best] & (of_cut[best] < _ASK_BELOW)
    beats_smaller_cuts = (of_cut[sizes < sizes[best]] > 50 * of_cut[best]).all()
    sure = of_cut[best] < _SURE_BELOW and beats_smaller_cuts and matches[best, cuts[best]].all()
    return summaries, bool(sure)


def _compare(values: np.ndarray, ends: np.ndarray, cuts: np.ndarray) -> tuple[np.ndarray, ...]:
    """For each cut and end row: is it one statistic in every column, and how likely by chance?"""
    margins, n_rows = _rounding(values[ends]), len(values) - cuts.sum(1, keepdims=True)
    matches, log_chance = np.ones((1, *cuts.shape), bool), np.zeros((1, *cuts.shape))
    for column, own, margin in zip(values.T, values[ends].T, margins.T, strict=True):
        if np.isfinite(column).sum() <= _NEIGHBOURS:
            continue
        statistics = _statistics(np.delete(column, ends), np.where(cuts, np.nan, own), n_rows)
        total, mean, *others = np.abs(statistics - own)
        total -= 1e-3 * np.abs(own)  # It may be of values that were rounded later.
        # A row of totals often holds the mean where a sum makes no sense.
        close = np.array([np.minimum(total, mean), *others]) <= margin
        miss = np.log(_N_STATISTICS) * np.isfinite(own)
        log_chance = log_chance + np.where(close, np.log(_chance(column, own, margin)), miss)
        matches = matches & (close | np.isnan(own))
    chance = _N_STATISTICS * np.exp(log_chance.min(0).clip(max=0))
    for end in np.flatnonzero((chance < 1).any(0)):
        alike = (np.abs(values - values[ends[end]]) <= margins[end]) | np.isnan(margins[end])
        if alike.all(1).sum() > 1:  # A row that is just like another shows nothing.
            chance[:, end] = _N_STATISTICS
    return np.asarray(matches.any(0)), chance


def _statistics(middle: np.ndarray, ends: np.ndarray, n_rows: np.ndarray) -> np.ndarray:
    """Each statistic for each cut, whose row of `ends` holds the end values that it keeps.

    All cuts share the `middle` values, so a long column is summed and sorted only once.
    """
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
    ties = known.searchsorted(own + margin, "right") - known.searchsorted(own - margin) - 1
    # Rows that tie in one column tend to tie in others, as clipped rows do, so ties count for less.
    if_tied = np.maximum(3 * ties / len(known), 0.01)
    # Otherwise, the nearest values show how dense the column is there.
    around = known.searchsorted(own)[:, None] + np.arange(2 * _NEIGHBOURS + 1)
    nearby = np.pad(known, _NEIGHBOURS + 1, constant_values=np.inf)[around + 1]
    reach = np.sort(np.abs(nearby - own[:, None]))[:, _NEIGHBOURS]
    return np.where(ties > 0, if_tied, _NEIGHBOURS / len(known) * margin / reach).clip(1e-12, 1)


def _rounding(values: np.ndarray) -> np.ndarray:
    """How far each value may have been rounded: 0.005 for 3.25, 5 for 4200, but 0.5 for 40."""
    steps = 10.0 ** np.arange(-12, 13)[:, None, None]
    whole = np.isclose((values / steps).round() * steps, values, rtol=1e-14, atol=0)
    fits = whole & (steps <= np.maximum(np.abs(values) / 100, 1))
    return np.where(fits, steps, 0).max(0) / 2 + 1e-12 * np.abs(values)
