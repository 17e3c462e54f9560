"""Time an iteration through `vg.fit` beside scikit-learn's `BayesianGaussianMixture`.

Each figure is the difference between a long and a short fit, per extra iteration, so it leaves
out both libraries' set-up. The rows are chosen to take scikit-learn about 0.3 s an iteration.
"""

import argparse
import time
import warnings

import numpy as np
from sklearn.mixture import BayesianGaussianMixture

import vgmm_numpyro as vg

SHAPES = ["2x10", "2x32", "3x16", "8x10", "8x32", "32x10", "32x32", "128x10", "128x32"]
PEER_SECONDS = 0.3
REPEATS = 3


def clusters(n_rows, columns, components):
    rng = np.random.default_rng(0)
    labels = rng.integers(components, size=n_rows)
    centres = 4 * rng.standard_normal((components, columns))
    return centres[labels] + rng.standard_normal((n_rows, columns)), np.eye(components)[labels]


def seconds(call, *args):
    start = time.perf_counter()
    call(*args)
    return time.perf_counter() - start


def per_iteration(run, extra):
    short, long = (min(seconds(run, steps) for _ in range(REPEATS)) for steps in (1, 1 + extra))
    return (long - short) / extra


def peer(x, components):
    settings = {"tol": 0, "init_params": "random_from_data", "random_state": 0}
    settings |= {"n_components": components}
    settings |= {"weight_concentration_prior_type": "dirichlet_distribution"}
    return lambda steps: BayesianGaussianMixture(max_iter=steps, **settings).fit(x)


def ours(x, start, dtype):
    return lambda steps: vg.fit(x, init=start, tol=0, max_iter=steps, dtype=dtype, progress=False)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=SHAPES, help="columns x components, as 8x10")
    parser.add_argument("--dtype", default="float64", help="of our pass; the peer stays in float64")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", module="sklearn")
    print("| D | K | Rows | scikit-learn, ms | vg.fit, ms | Ratio |\n|---|---|---|---|---|---|")
    for shape in options.shapes:
        columns, components = map(int, shape.split("x"))
        n_rows = 200_000 // columns + 2000
        for _ in range(2):
            x, _ = clusters(n_rows, columns, components)
            n_rows = int(n_rows * PEER_SECONDS / per_iteration(peer(x, components), 3))
        x, start = clusters(n_rows, columns, components)
        theirs = per_iteration(peer(x, components), 4)
        mine = per_iteration(ours(x, start, options.dtype), 20 if columns > 64 else 60)
        cells = [columns, components, f"{n_rows:,}", f"{theirs * 1e3:.0f}", f"{mine * 1e3:.1f}"]
        print("|", " | ".join(map(str, cells)), f"| {theirs / mine:.1f}x |", flush=True)


if __name__ == "__main__":
    main()
