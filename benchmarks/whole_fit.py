"""Time whole default fits: in a fresh process through each interface, and warm."""

import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from quality import sweep
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import BayesianGaussianMixture
from threadpoolctl import threadpool_limits
from timing import best, clusters, fresh, heading, row, timed

import vgmm_numpyro as vg

FAITHFUL = Path(__file__).parent.parent / "examples" / "data" / "faithful.csv"
READ = "import sys, numpy as np; x = np.loadtxt(sys.argv[1], delimiter=',', skiprows=1)\n"
INTERFACES = {
    "`vg.fit`": ["-c", READ + "import vgmm_numpyro as vg; vg.fit(x)"],
    "`VariationalMixture`": [
        "-c",
        READ + "import vgmm_numpyro.estimators as e; e.VariationalMixture().fit(x)",
    ],
    "`vgmm fit`": [Path(sys.executable).with_name("vgmm"), "fit"],
}
SWEEP = """from sklearn.mixture import GaussianMixture as G
types = ("full", "tied", "diag", "spherical")
min(G(k, covariance_type=t).fit(x).bic(x) for k in range(1, 10) for t in types)"""


def cold(x, peer_seconds):
    heading("A fresh process", "Interface", "Ours, s", "Peer, s", "Ratio")
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(
            large := Path(folder) / "x.csv",
            x,
            "%.6f",
            ",",
            header=",".join("abcdefghij"),
            comments="",
        )
        jobs = [
            ("Old Faithful, beside the sweep", FAITHFUL, best(fresh, "-c", READ + SWEEP, FAITHFUL)),
            ("300,000 x 10, beside 24 components, warm", large, peer_seconds),
        ]
        for job, path, theirs in jobs:
            for name, command in INTERFACES.items():
                ours = best(fresh, *command, path)
                row(job, name, f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.1f}x")


def accuracy(x, labels):
    heading("300,000 x 10, 12 clusters", "Seconds", "Rand index")
    peer = BayesianGaussianMixture(n_components=24, random_state=0)
    for name, fit in (
        ("Ours, with JAX's start", vg.fit),
        ("Ours, warm", vg.fit),
        ("24 components", peer.fit),
    ):
        seconds, model = timed(fit, x)
        row(name, f"{seconds:.2f}", f"{adjusted_rand_score(labels, model.predict(x)):.4f}")
    return seconds


def warm():
    heading("Beside the sweep", "K, ours / sweep's", "Ours, s", "Sweep, s", "Ratio")
    rng, rare = np.random.default_rng(1), clusters(100_000, 8, 5, apart=4)[0]
    rare[:100] = rare[100] + 12 / 8**0.5 + rng.standard_normal((100, 8))
    jobs = {
        "5,000 x 4, 6 clusters": clusters(5000, 4, 6)[0],
        "2,000 x 50, 5 clusters": clusters(2000, 50, 5)[0],
        "100 x 500, 2 clusters": clusters(100, 500, 2, apart=1)[0],
        "100,000 x 8, 5 clusters and one of 0.1%": rare,
        "100,000 x 3, log-normal": rng.lognormal(size=(100_000, 3)),
    }
    for job, x in jobs.items():
        vg.fit(x, progress=False)
        ours, fit = timed(vg.fit, x, progress=False)
        with threadpool_limits(1):  # The sweep is slower on these with more.
            theirs, peer = timed(sweep, x, 9, 0)
        sizes = f"{fit.n_components} / {peer.n_components}"
        row(job, sizes, f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.1f}x")


if __name__ == "__main__":
    warnings.filterwarnings("ignore", module="sklearn")
    x, labels = clusters(300_000, 10, 12)
    cold(x, accuracy(x, labels))
    warm()
