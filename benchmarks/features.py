"""Time each feature warm, on small and large data, beside its nearest peer."""

import runpy
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from iteration import ours, scikit_learn
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.impute import IterativeImputer
from sklearn.mixture import BayesianGaussianMixture
from timing import best, clusters, heading, per_iteration, row

import vgmm_numpyro as vg
from vgmm_numpyro.estimators import Discriminant, VariationalMixture, Whitener

SIZES = {"1,000": 1000, "1,000,000": 1_000_000}
POISSON = runpy.run_path(str(Path(__file__).parent.parent / "examples/own_family.py"))["Poisson"]()


def compare(job, peer, mine, theirs):
    """`mine` and `theirs` hold a time for each size."""
    cells = (
        f"{a * 1e3:.3g} / {b * 1e3:.3g} = {b / a:.2g}x" for a, b in zip(mine, theirs, strict=True)
    )
    row(job, peer, *cells)


def with_gaps(x):
    return np.where(np.random.default_rng(0).random(x.shape) < 0.1, np.nan, x)


def noise(x):
    return np.random.default_rng(1).standard_normal(x.shape)


def iterations(sets):
    heading("An iteration, D = 8, K = 10", "Peer", *(f"{n} rows: ours / peer's, ms" for n in SIZES))

    def times(make, extra):
        return [per_iteration(make(x, y), extra if len(x) > 1e4 else 100) for x, y in sets]

    for covariance, name in (("tied", "tied"), ("diagonal", "diag"), ("spherical", "spherical")):
        theirs = times(lambda x, _, name=name: scikit_learn(x, 10, name), 2)
        compare(covariance, "scikit-learn", times(partial(ours, covariance=covariance), 16), theirs)
    plain = times(ours, 16)
    compare("full", "scikit-learn", plain, times(lambda x, _: scikit_learn(x, 10), 2))
    variants = {
        "Student-t": partial(ours, tails="student"),
        "Weights": lambda x, y: ours(x, y, sample_weight=1 + np.arange(len(x)) % 2),
        "10% of cells missing": lambda x, y: ours(with_gaps(x), y),
        "Groups, 1,000 at most": lambda x, y: ours(
            x, y, groups=np.arange(len(x)) % min(len(x) // 50, 1000)
        ),
        "Two mean covariates": lambda x, y: ours(x, y, mean_covariates=noise(x)[:, :2]),
        "Two weight covariates": lambda x, y: ours(x, y, weight_covariates=noise(x)[:, :2]),
        "Two columns as categories": lambda x, y: ours(
            np.c_[x[:, 2:], np.sign(x[:, :2])], y, categorical=[6, 7]
        ),
        "Known errors, diagonal": lambda x, y: ours(
            x, y, errors=np.abs(noise(x)) / 4, covariance="diagonal"
        ),
        "Your own family, Poisson": lambda x, y: ours(np.round(x * x), y, family=POISSON),
        "Low rank": partial(ours, covariance="low_rank"),
    }
    for job, make in variants.items():
        compare(job, "our plain one", times(make, 8), plain)


def predictions():
    heading("Prediction, K = 10", "Peer", "1 row: ours / peer's, ms", "1,000,000 rows")
    for columns in (2, 8, 32):
        x, _ = clusters(1_000_000, columns, 10)
        model = VariationalMixture(10).fit(x[:5000])
        peer = BayesianGaussianMixture(n_components=10, random_state=0).fit(x[:5000])
        jobs = {
            "`predict`": (model.fit_.predict, peer.predict),
            "`log_prob`": (model.fit_.log_prob, peer.score_samples),
        }
        if columns == 8:
            jobs["`predict_proba`"] = (model.fit_.predict_proba, peer.predict_proba)
            jobs["`clusters`"] = (model.fit_.clusters, peer.predict)
            jobs["The estimator's `predict`"] = (model.predict, peer.predict)
            jobs["`sample`"] = tuple(
                lambda rows, m=m: m.sample(len(rows)) for m in (model.fit_, peer)
            )
        for job, calls in jobs.items():
            times = ([best(call, rows, budget=0.2) for rows in (x[:1], x)] for call in calls)
            compare(f"{job}, D = {columns}", "scikit-learn", *times)


def others(sets):
    heading("Job, D = 8, K = 10", "Peer", *(f"{n} rows: ours / peer's, ms" for n in SIZES))

    def classify(model):
        return lambda x, y: model.fit(x, y).predict(x)

    def through_parquet(x, _, read):
        with tempfile.TemporaryDirectory() as folder:
            pd.DataFrame(x, columns=list("abcdefgh")).to_parquet(path := Path(folder) / "x.parquet")
            return vg.fit(read(path))

    def stream(x, _):
        model = VariationalMixture()
        return [model.partial_fit(batch) for batch in np.array_split(x, 10)]

    def impute(x, _):
        return vg.fit(holed := with_gaps(x)).impute(holed)

    quadratic = classify(QuadraticDiscriminantAnalysis())
    jobs = [
        ("`Discriminant`, fit and predict", "QDA", classify(Discriminant()), quadratic),
        ("The same, plug-in", "QDA", classify(Discriminant(rule="plug_in")), quadratic),
        ("`Whitener`", "PCA", Whitener().fit_transform, PCA(whiten=True).fit_transform),
        (
            "Fit and `impute`",
            "`IterativeImputer`",
            impute,
            lambda x, _: IterativeImputer().fit_transform(with_gaps(x)),
        ),
        ("`partial_fit` in ten batches", "our whole fit", stream, lambda x, _: vg.fit(x)),
        (
            "A Parquet file",
            "ours, from a frame",
            partial(through_parquet, read=str),
            partial(through_parquet, read=pd.read_parquet),
        ),
    ]
    for job, peer, *calls in jobs:
        calls[0](*sets[-1])  # A long job is timed only once, and that must not be its first time.
        compare(job, peer, *([best(call, *data, budget=0.2) for data in sets] for call in calls))


if __name__ == "__main__":
    warnings.filterwarnings("ignore", module="sklearn")
    sets = [clusters(n_rows, 8, 10) for n_rows in SIZES.values()]
    iterations(sets)
    predictions()
    others(sets)
