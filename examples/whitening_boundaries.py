"""Whiten two of the penguins' measurements, and draw the three kinds of decision boundary."""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

import vgmm_numpyro as vg
from vgmm_numpyro.estimators import Discriminant, Whitener

penguins = pd.read_csv(Path(__file__).parent / "data" / "penguins.csv").dropna()
whitener = Whitener().set_output(transform="pandas")
x, species = (
    whitener.fit_transform(penguins[["bill_length_mm", "flipper_length_mm"]]),
    penguins["label"],
)

_, axes = plt.subplots(1, 3, figsize=(12, 4), sharey=True, layout="constrained")
for ax, boundary in zip(axes, ["quadratic", "linear", "nearest_mean"], strict=True):
    model = Discriminant(boundary, rule="plug_in").fit(x, species)
    vg.plots.boundaries(model, x, species, ax=ax).set(title=boundary, aspect="equal")
    s, c, f = model.boundary_between("Adelie", "Gentoo")
    print(f"{boundary}: {model.score(x, species):.1%} right. Adelie beats Gentoo where")
    print(f"  x' {s.round(2).tolist()} x + 2 {c.round(2)} x + {f:.2f} < 0")
plt.savefig("whitening_boundaries.png")
