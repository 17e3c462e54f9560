"""Random tables in random styles give the true numbers or a refusal, never other numbers."""

import csv
import io
import os

import numpy as np
import pytest
from numpy.testing import assert_allclose
from test_files import read

from vgmm_numpyro import InputError

SEEDS = int(os.environ.get("FILE_SEEDS", "300"))
UNITS = ["{}"] * 6 + ["{}%", "${}", "{} mm", "{} \u20ac", "{}kg"]
SUMMARIES = {
    "Summe": np.nansum,
    "Mean": np.nanmean,
    "\xc9cart-type": lambda x: np.nanstd(x, ddof=1),
    "N": lambda x: np.isfinite(x).sum(),
    "Min": np.nanmin,
    "Max": np.nanmax,
    "Mediana": np.nanmedian,
    "Upper quartile": lambda x: np.nanpercentile(x, 75),
}
ANYTHING = [
    ["1,3", "2,5"],
    ["2.1", "10.25"],
    ["1.119", "1,119", "980"],
    ["SD", "ND", "Total", "Max"],
    ["", "", "", "seen twice, at 10; 11"],
    ["2020-01-31", "31.01.2020", "9:30"],
    ['a "b"', "two\nlines", "a|b", "x;y"],
    ["#DIV/0!", "<0.1", "5 kg", "7%"],
]


class RandomFile:
    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.separator, self.decimal = self.pick([",.", ",.", ",,", ";,", ";.", "\t.", "\t,", "|."])
        self.thousands = self.pick(["", "", "\xa0", "'", *[".,".replace(self.decimal, "")] * 2])
        self.quoting = self.pick([csv.QUOTE_MINIMAL] * 3 + [csv.QUOTE_ALL])
        self.title = self.pick(
            [[], [], [["Field survey"], []], [["Site", "North"], ["Year: 2020"]]]
        )
        n_rows, self.names = self.pick([12, 40, 300]), list("abcd"[: rng.integers(1, 5)])
        self.styles = [(rng.integers(4), self.pick(UNITS), rng.random() < 0.5) for _ in self.names]
        scales = 10 ** rng.uniform(1, 4, len(self.names))
        values = rng.normal(rng.uniform(0, 4, len(scales)), 1, (n_rows, len(scales))) * scales
        values[1:, 1:][rng.random(values[1:, 1:].shape) < self.pick([0, 0.05])] = np.nan
        self.values = np.transpose(
            [v.round(s[0]) for v, s in zip(values.T, self.styles, strict=True)]
        )
        self.rows = [self.spelled(row) for row in self.values]
        self.labels = [self.pick(["north", "south"]) for _ in self.rows]

        # Whether no cell can be taken in two ways, and each column's own cells show their mark.
        self.plain = self.thousands not in (".", ",") and all(s[0] != 3 for s in self.styles)
        self.n_summaries, on_top = self.pick([0, 0, 1, 2, 4]), rng.random() < 0.3
        if len(self.names) == 1 and n_rows < 40:  # One such value cannot be told from chance.
            self.n_summaries = 0
        for label in rng.choice(list(SUMMARIES), self.n_summaries, replace=False):
            place = 0 if on_top else len(self.rows)
            self.rows.insert(place, self.spelled(map(SUMMARIES[label], self.values.T)))
            self.labels.insert(place, label)

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def spelled(self, row):
        cells = []
        for value, (digits, unit, trimmed) in zip(row, self.styles, strict=True):
            text = f"{abs(value):,.{digits}f}"
            text = text.rstrip("0").rstrip(".") if trimmed and digits else text
            text = text.translate({ord("."): self.decimal, ord(","): self.thousands})
            cells.append("NA" if np.isnan(value) else "-" * int(value < 0) + unit.format(text))
        return cells

    def text(self, unused):
        kinds = [self.pick(ANYTHING) for _ in range(unused)]
        header = ["site", *self.names, *(f"other {n}" for n in range(unused))]
        rows = zip(self.labels, self.rows, strict=True)
        body = [[label, *row, *map(self.pick, kinds)] for label, row in rows]
        writer = csv.writer(file := io.StringIO(), delimiter=self.separator, quoting=self.quoting)
        writer.writerows([*self.title, header, *body])
        return file.getvalue()


def outcome(text, *arguments):
    try:
        return read(text, *arguments)[0].values
    except InputError as error:
        return str(error)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_true_numbers_or_a_refusal(seed):
    file = RandomFile(seed)
    columns = "--columns=" + ",".join(file.names)
    for text, arguments in ((file.text(0), []), (file.text(3), [columns])):
        found = outcome(text, *arguments)
        if isinstance(found, str) and "--decimal" in found and not file.plain:
            found = outcome(text, *arguments, f"--decimal={file.decimal}")
        if isinstance(found, str):
            assert "may summarise" in found
            assert file.n_summaries
        else:
            assert_allclose(found, file.values, rtol=1e-12)


@pytest.mark.parametrize("seed", range(SEEDS // 3))
def test_unused_columns_change_nothing(seed):
    file = RandomFile(seed)
    arguments = "--columns=" + ",".join(file.names), "--summaries=keep"
    alone, beside = (outcome(file.text(unused), *arguments) for unused in (0, 3))
    if isinstance(alone, str):  # Only the line may differ, since a cell may hold a line break.
        assert alone.split(",", 1)[1] == beside.split(",", 1)[1]
    else:
        assert_allclose(beside, alone, rtol=0)
