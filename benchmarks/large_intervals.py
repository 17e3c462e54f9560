"""The time and memory of corrected intervals where the dense matrices would not fit."""

import resource
import sys
import warnings

import numpy as np
from timing import clusters, fresh, heading, row, timed

import vgmm_numpyro as vg


def many_groups():
    rng, group = np.random.default_rng(0), np.arange(100_000) % 5000
    x = rng.normal(3.5 * np.eye(3, 2)[rng.integers(3, size=len(group))])
    return x + rng.normal(0, 0.3, (5000, 2))[group], 3, {"groups": group}


def many_columns():
    return clusters(20_000, 50, 10, apart=0.5)[0], 10, {}


CASES = {"100,000 x 2 in 5,000 groups, K = 3": many_groups, "20,000 x 50, K = 10": many_columns}


def measure(name):
    x, size, by_row = CASES[name]()
    fit = vg.fit(x, size, **by_row)
    warnings.simplefilter("ignore")  # The rows are thinned.
    seconds, data = timed(vg.to_arviz, fit, x, **by_row)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    components = fit.posterior.components
    narrow = components.variances / components.mean_precision[:, None]
    ratio = np.mean(data.posterior["mean"].std("draw").values / np.sqrt(narrow))
    row(name, f"{seconds:.0f}", f"{peak:.2f}", f"{ratio:.2f}")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        measure(sys.argv[1])
    else:
        heading(
            "Rows", "Seconds", "Peak GiB of the process", "Spread of the means over mean field's"
        )
        for case in CASES:
            print(fresh(__file__, case), end="", flush=True)
