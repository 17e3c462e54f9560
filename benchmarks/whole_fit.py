"""Time whole default fits beside scikit-learn's BIC sweep, and scoring beside its best model."""

import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
from iteration import clusters, seconds
from quality import sweep

import vgmm_numpyro as vg

FAITHFUL = Path(__file__).parent.parent / "examples" / "data" / "faithful.csv"
FRESH_SWEEP = f"""
import numpy as np
from sklearn.mixture import GaussianMixture as G
x = np.loadtxt({str(FAITHFUL)!r}, delimiter=",", skiprows=1)
types = ("full", "tied", "diag", "spherical")
min(G(k, covariance_type=t).fit(x).bic(x) for k in range(1, 10) for t in types)
"""


def row(job, found, ours, theirs):
    print(f"| {job} | {found} | {ours:.3f} | {theirs:.3f} | {theirs / ours:.1f}x |", flush=True)


def fresh(*command):
    return min(seconds(subprocess.check_output, command) for _ in range(3))


def compare(job, x):
    fits = []
    ours = seconds(lambda: fits.append(vg.fit(x, progress=False)))
    theirs = seconds(lambda: fits.append(sweep(x, 0)))
    row(job, f"{fits[0].n_components} / {fits[1].n_components}", ours, theirs)
    return fits


def main():
    warnings.filterwarnings("ignore", module="sklearn")
    print("| Job | K, ours / sweep's | Ours, s | Sweep, s | Ratio |\n|---|---|---|---|---|")
    command = Path(sys.executable).with_name("vgmm"), "fit", FAITHFUL
    row(
        "`vgmm fit` on Old Faithful, fresh process",
        "",
        fresh(*command),
        fresh(sys.executable, "-c", FRESH_SWEEP),
    )

    rng = np.random.default_rng(1)
    compare("5,000 x 4, 6 clusters", clusters(5000, 4, 6)[0])
    compare("2,000 x 50, 5 clusters", clusters(2000, 50, 5)[0])
    x = clusters(100_000, 8, 5)[0]
    x[:100] = x[100] + 12 / 8**0.5 + rng.standard_normal((100, 8))
    ours, theirs = compare("100,000 x 8, 5 clusters and one of 0.1%, with JAX's start", x)
    row("`log_prob` of those rows", "", seconds(ours.log_prob, x), seconds(theirs.score_samples, x))
    compare("100,000 x 3, log-normal", rng.lognormal(size=(100_000, 3)))


if __name__ == "__main__":
    main()
