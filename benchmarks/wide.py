"""The time and peak memory of fits to wide tables, with K not given, each in a fresh process."""

import resource
import sys

import numpy as np
from timing import fresh, heading, row, timed

import vgmm_numpyro as vg

SHAPES = [(1500, 600), (1500, 6000)]


def measure(covariance, n_rows, columns):
    """Four clusters, with three factors each if the fit is to be of low rank."""
    rng, rank = np.random.default_rng(0), 3 * (covariance == "low_rank")
    x, labels = rng.standard_normal((n_rows, columns)), np.arange(n_rows) % 4
    for k in range(4):
        factors = rng.standard_normal((len(x[k::4]), rank))
        x[k::4] += rng.standard_normal(columns) + factors @ rng.standard_normal((rank, columns))
    seconds, fit = timed(vg.fit, x, covariance=covariance, progress=False)
    right = fit.n_clusters == len(set(zip(fit.clusters(x), labels, strict=True))) == 4
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print("yes" if right else "no", f"{seconds:.1f} {x.nbytes / 2**20:.0f} {peak:.0f}")


def main():
    heading("Form", "Rows x columns", "All four found", "Seconds", "Data, MiB", "Peak, MiB")
    for covariance in ("low_rank", "diagonal"):
        for shape in SHAPES:
            cells = fresh(__file__, covariance, *shape).split()
            row(covariance, "{:,} x {:,}".format(*shape), *cells)


if __name__ == "__main__":
    measure(sys.argv[1], *map(int, sys.argv[2:])) if sys.argv[1:] else main()
