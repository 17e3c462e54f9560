"""Compare a default `vg.fit` with scikit-learn's BIC sweep on real, labelled data.

The sweep is `GaussianMixture` at K = 1 to 9 with each of four covariance types. The Rand index and
the time are of a fit to all the rows. The log density is of a random quarter, held out.
"""

import argparse
import time
import warnings

import labelled_sets
import numpy as np
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

import vgmm_numpyro as vg

HEADINGS = "Data|Rows x columns|Rand index|Sweep's|Log density|Sweep's|Time over the sweep's"


def sweep(x, seed):
    types = ("full", "tied", "diag", "spherical")
    grid = (
        GaussianMixture(k, covariance_type=t, random_state=seed)
        for k in range(1, 10)
        for t in types
    )
    return min((model.fit(x) for model in grid), key=lambda model: model.bic(x))


def timed(method, x, seed):
    start = time.perf_counter()
    return method(x, seed=seed), time.perf_counter() - start


def trial(x, labels, seed):
    (ours, our_time), (theirs, their_time) = timed(vg.fit, x, seed), timed(sweep, x, seed)
    held_out, kept = np.split(np.random.default_rng(seed).permutation(x), [len(x) // 4])
    return (
        adjusted_rand_score(labels, ours.clusters(x)),
        adjusted_rand_score(labels, theirs.predict(x)),
        vg.fit(kept, seed=seed).log_prob(held_out).mean(),
        sweep(kept, seed).score(held_out),
        our_time / their_time,
    )


def report(title, sets, seeds):
    print(f"\n{title}\n\n| {HEADINGS.replace('|', ' | ')} |\n{'|---' * 7}|")
    results = []
    for name, x, labels in sets:
        results.append(np.mean([trial(x, labels, seed) for seed in range(seeds)], axis=0))
        figures = " | ".join(f"{figure:z.2f}" for figure in results[-1])
        print(f"| {name} | {len(x)} x {x.shape[1]} | {figures} |", flush=True)
    rand, their_rand, density, their_density, _ = np.transpose(results)
    wins = f"wins {(density > their_density).sum()} of {len(results)}"
    print(f"| **All** | | **{rand.mean():.3f}** | {their_rand.mean():.3f} | **{wins}** | | |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="a folder with mclust's thyroid.csv and banknote.csv")
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    warnings.filterwarnings("ignore", module="sklearn")
    sweep(np.eye(10), 0)  # The first call loads libraries, which should not count.
    report("Classic sets", labelled_sets.classic(options.data), options.seeds)
    report("Development sets", labelled_sets.from_r(labelled_sets.DEVELOPMENT), options.seeds)
    report("Unseen sets", labelled_sets.from_r(labelled_sets.UNSEEN), options.seeds)


if __name__ == "__main__":
    main()
