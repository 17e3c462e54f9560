"""Whiten two of the penguins' measurements, and draw the three kinds of decision boundary."""

from itertools import combinations
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from vgmm_numpyro.estimators import Discriminant, Whitener

penguins = pd.read_csv(Path(__file__).parent / "data" / "penguins.csv").dropna()
x = Whitener().fit_transform(penguins[["bill_length_mm", "flipper_length_mm"]])
species = penguins["label"]
grid = np.stack(np.meshgrid(*[np.linspace(-3.5, 3.5, 300)] * 2), axis=-1)

_, axes = plt.subplots(1, 3, figsize=(12, 4), sharey=True, layout="constrained")
for ax, boundary in zip(axes, ["quadratic", "linear", "nearest_mean"], strict=True):
    model = Discriminant(boundary, rule="plug_in").fit(x, species)
    last = model.classes_[model.predict_proba(grid.reshape(-1, 2)).argmin(1)].reshape(300, 300)
    for a, b in combinations(model.classes_, 2):
        s, c, f = model.boundary_between(a, b)
        # Between two classes, the boundary matters only where they are the two likeliest.
        polynomial = np.ma.masked_where(
            (last == a) | (last == b), np.vecdot(grid @ s + 2 * c, grid) + f
        )
        ax.contour(*grid.transpose(2, 0, 1), polynomial, levels=[0], colors="black")
    for name in model.classes_:
        ax.scatter(*x[species == name].T, s=8, label=name)
    ax.set(title=boundary, aspect="equal")
    print(f"{boundary}: {model.score(x, species):.1%} right")
axes[0].legend()
plt.savefig("whitening_boundaries.png")
