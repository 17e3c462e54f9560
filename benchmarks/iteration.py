"""Time an iteration through `vg.fit`: in float64 beside scikit-learn, in float32 beside gmmx."""

import argparse
import warnings

import jax
import numpy as np
from gmmx import EMFitter, GaussianMixtureModelJax
from sklearn.mixture import BayesianGaussianMixture
from timing import best, clusters, heading, per_iteration, row

import vgmm_numpyro as vg

SHAPES = "2x10 2x32 3x5 3x12 3x28 7x12 7x28 8x10 8x32 30x12 30x28 32x10 32x32 120x12 120x28 128x10"
GPU_SHAPES = "2x10 8x10 8x32 32x10 32x32 64x10 128x10"
WORK, GPU_WORK = 5e7, 8e8  # N * K * (D + 8)


def scikit_learn(x, components, covariance="full"):
    settings = {"tol": 0, "init_params": "random_from_data", "random_state": 0}
    settings |= {"n_components": components, "covariance_type": covariance}
    settings |= {"weight_concentration_prior_type": "dirichlet_distribution"}
    return lambda steps: BayesianGaussianMixture(max_iter=steps, **settings).fit(x)


def gmmx(x, labels):
    shares = np.eye(labels.max() + 1, dtype="f4")[labels][..., None, None]
    rows = jax.numpy.asarray(x, "float32")
    start = GaussianMixtureModelJax.from_responsibilities(rows[:, None, :, None], shares, 1e-6)
    return lambda steps: jax.block_until_ready(EMFitter(steps, tol=0).fit(rows, start).gmm)


def ours(x, labels, **settings):
    start = vg.fit(x, init=np.eye(labels.max() + 1)[labels], tol=0, max_iter=1, **settings)
    return lambda steps: vg.fit(x, init=start, tol=0, max_iter=steps, progress=False, **settings)


def peak(dtype):
    """Floating-point operations a second, in a large matrix product."""
    matrix = np.ones((3000, 3000), dtype)
    return 2 * 3000**3 / best(np.matmul, matrix, matrix.copy())


def on_a_cpu(shapes, apart):
    peaks = {dtype: peak(dtype) for dtype in ("float64", "float32")}
    print(*(f"Peak in {dtype}: {flops / 1e9:.0f} GFLOP/s." for dtype, flops in peaks.items()))
    each = ["Ours, ms", "Ratio", "Of peak"]
    heading("D", "K", "Rows", "scikit-learn, ms", *each, "gmmx, ms", *each)
    for columns, components in shapes:
        n_rows = int(round(WORK / components / (columns + 8), -3))
        x, labels = clusters(n_rows, columns, components, apart)
        flops = 2 * n_rows * components * (columns + 1) * (columns + 2)  # Two products with pairs
        cells = [columns, components, f"{n_rows:,}"]
        for dtype, peer in (("float64", scikit_learn(x, components)), ("float32", gmmx(x, labels))):
            theirs = per_iteration(peer, 3)
            fit = ours(x.astype(dtype), labels, dtype=dtype)
            mine = per_iteration(fit, 10 if columns > 16 else 30)
            cells += [f"{theirs * 1e3:.0f}", f"{mine * 1e3:.1f}", f"{theirs / mine:.1f}x"]
            cells += [f"{flops / mine / peaks[dtype]:.0%}"]
        row(*cells)


def on_a_gpu(shapes, apart):
    heading("D", "K", "Rows", "gmmx, ms", "Ours, ms", "Ratio")
    for columns, components in shapes:
        n_rows = int(round(GPU_WORK / components / (columns + 8), -4))
        x, labels = clusters(n_rows, columns, components, apart)
        theirs = per_iteration(gmmx(x, labels), 50)
        mine = per_iteration(ours(x.astype("float32"), labels, dtype="float32"), 200)
        times = f"{theirs * 1e3:.2f}", f"{mine * 1e3:.2f}", f"{theirs / mine:.1f}x"
        row(columns, components, f"{n_rows:,}", *times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", help="columns x components, as 8x10")
    parser.add_argument("--apart", type=float, help="the deviation of the means")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", module="sklearn")
    table, usual = (on_a_cpu, SHAPES) if jax.default_backend() == "cpu" else (on_a_gpu, GPU_SHAPES)
    table([map(int, each.split("x")) for each in options.shapes or usual.split()], options.apart)


if __name__ == "__main__":
    main()
