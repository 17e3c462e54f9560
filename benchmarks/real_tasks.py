"""Groups, gaps and labels on real data. The folder must hold vowels.csv, gvhd.csv and crabs.csv."""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.impute import IterativeImputer, KNNImputer

import vgmm_numpyro as vg

PENGUINS = Path(__file__).parent.parent / "examples" / "data" / "penguins.csv"


def vowels(folder):
    table = pd.read_csv(folder / "vowels.csv")
    x, speaker = table[["f0", "f1", "f2", "f3"]], table["speaker"]
    for seed in range(3):
        held = np.random.default_rng(seed).random(len(x)) < 0.25
        start = time.perf_counter()
        grouped = vg.fit(x[~held], groups=speaker[~held])
        seconds, pooled = time.perf_counter() - start, vg.fit(x[~held])
        score = grouped.log_prob(x[held], groups=speaker[held]).mean()
        print(
            f"Vowels, held-out log density: {score:.2f} "
            f"by speaker (K = {grouped.n_components}, {seconds:.1f} s), "
            f"{pooled.log_prob(x[held]).mean():.2f} pooled (K = {pooled.n_components})"
        )


def gvhd(folder):
    table = pd.read_csv(folder / "gvhd.csv")
    print(vg.fit(table.drop(columns="sample"), groups=table["sample"]))


def penguins():
    x, errors = pd.read_csv(PENGUINS).dropna().drop(columns="label").to_numpy(), []
    x = x / x.std(0)
    for seed in range(10):
        gaps = np.random.default_rng(seed).random(x.shape) < 0.2
        holed = np.where(gaps, np.nan, x)
        peers = (
            peer.fit_transform(holed) for peer in (IterativeImputer(max_iter=100), KNNImputer())
        )
        fills = [vg.fit(holed).impute(holed), *peers]
        errors.append([np.sqrt(((fill - x)[gaps] ** 2).mean()) for fill in fills])
    wins = (np.argmin(errors, axis=1) == 0).sum()
    print(
        "Penguins, RMS error (ours, iterative, neighbours):",
        np.mean(errors, axis=0).round(3),
        f"{wins} wins of 10",
    )


def crabs(folder):
    table = pd.read_csv(folder / "crabs.csv")
    x, classes, scores = table.drop(columns="label"), table["label"], []
    for seed in range(100):
        known = table.groupby("label").sample(5, random_state=seed).index
        others = ~table.index.isin(known)
        fits = vg.fit(x, labels=classes.mask(others)), vg.fit(x.loc[known], labels=classes[known])
        scores.append([(fit.classes[fit.predict(x)] == classes)[others].mean() for fit in fits])
    wins = (np.diff(scores) < 0).sum()
    print(
        "Crabs, accuracy (with unlabelled rows, without):",
        np.mean(scores, axis=0).round(3),
        f"{wins} wins of 100",
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    penguins()
    for task in (crabs, vowels, gvhd):
        task(folder)
