"""The one step that settles which of a file's rows and columns are data."""

from argparse import Namespace

import numpy as np

from vgmm_numpyro.errors import InputError
from vgmm_numpyro.io.tables.cells import is_footnote
from vgmm_numpyro.io.tables.columns import checked_unit, numbers_the_rows, why_left_out
from vgmm_numpyro.io.tables.numbers import read_numbers
from vgmm_numpyro.io.tables.sheet import Sheet
from vgmm_numpyro.io.tables.summaries import END_ROWS, label_rarity, summary_rows


def data_in(
    sheet: Sheet, wanted: list[str] | None, besides: list[str], options: Namespace, notes: list[str]
) -> tuple[np.ndarray, dict[str, np.ndarray], dict[str, np.ndarray]]:
    """The rows of data, their `wanted` columns or else all measurements, and those `besides`."""
    taken = [sheet.find(n) for n in (options.groups, options.labels) if n is not None]
    categorical = [sheet.find(name) for name in options.categorical or ()]
    besides = [*dict.fromkeys(map(sheet.find, besides))]
    free = (
        []
        if wanted
        else [name for name in sheet.columns if name not in taken + besides + categorical]
    )
    reasons = {name: why for name in free if (why := why_left_out(sheet, name))}
    names = [*dict.fromkeys(map(sheet.find, wanted or [n for n in free if n not in reasons]))]
    names = [name for name in names if name not in categorical]
    numbers = read_numbers(sheet, names + besides, options.decimal, notes)
    gaps = [
        column.gaps
        for n, column in sheet.columns.items()
        if n in names + categorical or not column.left_out
    ]
    kept = ~np.all([np.ones(len(sheet.lines), bool), *gaps], axis=0)
    if not kept.any():
        raise InputError("the file has no rows of numbers")
    notes += [f"left out {(~kept).sum():,} of the rows, which have no values"] * (not kept.all())

    rarity = label_rarity(sheet, kept)
    summaries, footnotes, sure = _rows_at_ends(sheet, [numbers[n] for n in names], kept, rarity)
    body = kept & ~summaries & ~footnotes
    if not wanted and (ids := [n for n in names if numbers_the_rows(sheet, n, numbers[n][body])]):
        reasons |= dict.fromkeys(ids, "it numbers the rows")
        names = [name for name in names if name not in ids]
        summaries, footnotes, sure = _rows_at_ends(sheet, [numbers[n] for n in names], kept, rarity)
    hint = "; name it in --categorical to fit it" * (options.command != "predict")
    notes += [f"left out {n!r}: {why}" + hint * ("holds text" in why) for n, why in reasons.items()]
    if not names + categorical:
        raise InputError(f"no column holds measurements ({'; '.join(notes)})")
    if summaries.any() and not sure and not options.summaries:
        raise InputError(
            f"{sheet.places(summaries)} may summarise the other rows, as a mean or a total does; "
            "pass --summaries skip or --summaries keep"
        )
    summaries &= options.summaries != "keep"
    for rows, what in ((summaries, "a summary of the other rows"), (footnotes, "a footnote")):
        notes += [f"left out {sheet.places(rows)}: {what}"] * bool(rows.any())
        kept &= ~rows
    # Nothing is lost with a row that has no measurement, so it need not have the rest.
    empty = kept & np.isnan(np.array([numbers[n] for n in names])).all(0)
    if (
        besides
        and not categorical
        and (empty := empty & np.isnan(np.array([numbers[n] for n in besides])).any(0)).any()
    ):
        notes.append(f"left out {sheet.places(empty)}: no measurements")
        kept &= ~empty
    for name in names + besides:
        if unit := checked_unit(sheet, name, numbers[name], kept):
            notes.append(f"read {name!r} without its unit, {unit}")
    measured, others = ({name: numbers[name][kept] for name in each} for each in (names, besides))
    return np.flatnonzero(kept), measured, others


def _rows_at_ends(
    sheet: Sheet, columns: list[np.ndarray], filled: np.ndarray, rarity: np.ndarray
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Which rows are summaries, which are footnotes, and whether that is beyond doubt."""
    values = np.reshape(columns, (-1, len(filled))).T
    summaries, footnotes = np.zeros((2, len(filled)), bool)
    summaries[filled], sure = summary_rows(values[filled], rarity[filled])
    for row in np.flatnonzero(filled & ~summaries)[:0:-1][:END_ROWS]:
        cells = [column.cells([row])[0] for column in sheet.columns.values()]
        if len(cells) == 1 or np.isfinite(values[row]).any() or not is_footnote(cells):
            break
        footnotes[row] = True
    return summaries, footnotes, sure
