"""Penguins, with the gaps that the field notes left: fit, fill, and ask what follows from what."""

from pathlib import Path

import pandas as pd

import vgmm_numpyro as vg

penguins = pd.read_csv(Path(__file__).parent / "data" / "penguins.csv")
sizes, species = penguins.drop(columns="label"), penguins["label"]
fit = vg.fit(sizes)
print(fit)

unmeasured = sizes.isna().any(axis=1)
print(f"\nAll {fit.n_rows} penguins were fitted, of which {unmeasured.sum()} were never measured.")
filled, deviations = fit.impute(penguins, return_std=True)
print("They get the population's mean and spread:")
print(filled[unmeasured].round(1), deviations[unmeasured].round(1), sep="\n")

print("\nWith the species as groups, they get their own species':")
by_species = vg.fit(sizes, groups=species)
print(by_species.impute(penguins, groups=species)[unmeasured].round(1))

for flipper in (185, 205, 225):
    mass = fit.condition({"flipper_length_mm": flipper}).marginal("body_mass_g")
    deviation = mass.covariance[0, 0] ** 0.5
    print(f"A flipper of {flipper} mm: {mass.mean[0]:.0f} g, give or take {deviation:.0f}")
