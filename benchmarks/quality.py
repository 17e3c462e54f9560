"""Compare a default `vg.fit` with scikit-learn's BIC sweep and mclust, on labelled data.

The sweep is `GaussianMixture` with each of four covariance types. It and mclust try K up to 9, or
five more than the classes. docs/quality.md describes the columns.
"""

import argparse
import contextlib
import io
import itertools
import shutil
import subprocess
import warnings

import labelled_sets
import numpy as np
import shapes
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

import vgmm_numpyro as vg

HEADINGS = "Data|Rows x columns|Rand index|At the true number|Sweep's|mclust's"
REAL_HEADINGS = f"{HEADINGS}|Log density|Sweep's"
MCLUST = (
    "suppressMessages(library(mclust)); set.seed(0); x <- read.table(file('stdin'));"
    "time <- system.time(fit <- Mclust(x, G = 1:{most}, verbose = FALSE));"
    "cat(time[['elapsed']], fit$classification)"
)


def most_components(labels):
    return max(9, len(set(labels)) + 5)


def sweep(x, most, seed):
    types = ("full", "tied", "diag", "spherical")
    fitted = []
    for k, kind in itertools.product(range(1, most + 1), types):
        with contextlib.suppress(ValueError):  # A covariance was singular.
            fitted.append(GaussianMixture(k, covariance_type=kind, random_state=seed).fit(x))
    return min(fitted, key=lambda model: model.bic(x))


def mclust(x, most, limit):
    """Its clusters and seconds: None and `limit` if it is stopped, or None and NaN if it fails."""
    if not limit or shutil.which("Rscript") is None:
        return None, np.nan
    np.savetxt(rows := io.StringIO(), x)
    command = ["Rscript", "-e", MCLUST.format(most=most)]
    try:  # R takes about a second to start and to read the rows.
        run = subprocess.run(
            command, input=rows.getvalue(), capture_output=True, text=True, timeout=limit + 2
        )
    except subprocess.TimeoutExpired:
        return None, limit
    words = run.stdout.split()
    return (words[1:], float(words[0])) if len(words) == len(x) + 1 else (None, np.nan)


def mclust_rand(x, labels, limit):
    found, _ = mclust(x, most_components(labels), limit)
    return np.nan if found is None else adjusted_rand_score(labels, found)


def rand_indices(ours, theirs, x, labels):
    at_true = ours.clusters(x, min(len(set(labels)), ours.n_active))
    return [adjusted_rand_score(labels, c) for c in (ours.clusters(x), at_true, theirs.predict(x))]


def held_out_densities(x, most, seed):
    """The held-out values are spread over their rounding steps, so that spikes gain less."""
    rng = np.random.default_rng(seed)
    held_out, kept = np.split(rng.permutation(x), [len(x) // 4])
    steps = [np.median(np.diff(np.unique(c))) if np.ptp(c) else 0 for c in x.T]
    held_out = held_out + rng.uniform(-0.5, 0.5, held_out.shape) * steps
    return vg.fit(kept, seed=seed).log_prob(held_out).mean(), sweep(kept, most, seed).score(
        held_out
    )


def real_trial(x, labels, seed):
    most = most_components(labels)
    indices = rand_indices(vg.fit(x, seed=seed), sweep(x, most, seed), x, labels)
    return *indices, *held_out_densities(x, most, seed)


def real_rows(sets, options):
    for name, x, labels in sets:
        means = np.mean([real_trial(x, labels, seed) for seed in range(options.seeds)], axis=0)
        yield name, x.shape, np.insert(means, 3, mclust_rand(x, labels, options.mclust_seconds))


def shape_rows(kinds, options):
    """Each seed draws new rows. mclust is slow at a large K, so it takes only the first."""
    for draws in zip(*(shapes.generated(kinds, s) for s in range(options.seeds)), strict=True):
        figures = [
            rand_indices(vg.fit(x), sweep(x, most_components(labels), 0), x, labels)
            for _, x, labels in draws
        ]
        name, x, labels = draws[0]
        theirs = mclust_rand(x, labels, options.mclust_seconds)
        yield name, x.shape, np.append(np.mean(figures, axis=0), theirs)


def report(title, headings, rows):
    def cells(figures):
        return " | ".join("-" if np.isnan(figure) else f"{figure:z.2f}" for figure in figures)

    names, results = headings.split("|"), []
    print(f"\n{title}\n\n| {' | '.join(names)} |\n{'|---' * len(names)}|")
    for name, (n_rows, columns), figures in rows:
        print(f"| {name} | {n_rows} x {columns} | {cells(figures)} |", flush=True)
        results.append(figures[:4])
    if results:
        print(f"| **Mean** | | {cells(np.nanmean(results, axis=0))} |{' |' * (len(names) - 6)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="a folder with thyroid.csv, banknote.csv and tables/")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--mclust-seconds", type=float, default=60, help="its limit, or 0 to skip")
    parser.add_argument("--only", nargs="+", metavar="TITLE", help="the tables to print")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", module="sklearn")
    warnings.filterwarnings("ignore", "Mean of empty slice")
    real = {
        "classic": labelled_sets.classic(options.data),
        "small": labelled_sets.from_r(labelled_sets.SMALL),
        "tables": labelled_sets.tables(options.data),
        "unseen-tables": labelled_sets.from_r(labelled_sets.UNSEEN),
    }
    drawn = {"shapes": shapes.DEVELOPMENT, "unseen-shapes": shapes.UNSEEN}
    reports = {title: (REAL_HEADINGS, real_rows(sets, options)) for title, sets in real.items()}
    reports |= {title: (HEADINGS, shape_rows(kinds, options)) for title, kinds in drawn.items()}
    for title in options.only or reports:
        report(title, *reports[title])


if __name__ == "__main__":
    main()
