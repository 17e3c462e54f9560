"""The pass, on each backend and kernel, against sums over the whole array."""

from dataclasses import replace

import numpy as np
import pytest
from cases import blobs, random_spd, textbook_prior
from numpy.testing import assert_allclose
from scipy.special import entr, logsumexp, softmax

import vgmm_numpyro as vg
from vgmm_numpyro.data.table import Table
from vgmm_numpyro.data.units import Units
from vgmm_numpyro.inference.estep import backend, compiled
from vgmm_numpyro.parts.components.gaussian import expansion, sparse
from vgmm_numpyro.parts.components.gaussian.density import GaussianDensity
from vgmm_numpyro.parts.model import LogJoint
from vgmm_numpyro.support.linalg import squared_distances


def any_model(columns):
    return vg.fit(np.zeros((1, columns)), 1).posterior


def e_step_for(table, noise, components, dtype):
    table = replace(table, units=Units.unchanged(len(noise)), noise=noise)
    return backend.e_step_for(table, any_model(len(noise)).components, components, dtype)


@pytest.mark.usefixtures("either_backend")
@pytest.mark.parametrize(("dtype", "error"), [("float64", 1e-10), ("float32", 1e-4)])
@pytest.mark.parametrize(
    ("rows", "columns", "components"),
    [(1, 1, 1), (2500, 3, 5), (700, 20, 17), (300, 70, 3), (300, 40, 12)],
)
def test_pass_equals_the_plain_sums(rows, columns, components, dtype, error):
    rng = np.random.default_rng(rows)
    x = rng.normal(size=(rows, columns))
    precision = np.array([random_spd(rng, columns) for _ in range(components)]) / columns
    peak, centre = rng.normal(size=components), rng.normal(size=(components, columns))
    weights, noise = rng.uniform(0.1, 3, rows), rng.uniform(0, 0.1, columns)
    density = GaussianDensity(peak / 2, centre, np.linalg.cholesky(precision))
    with e_step_for(Table(x, None, weights), noise, components, dtype) as held:
        summary, evidence = held(LogJoint(peak[:, None] / 2, density))

    offset = x[:, None] - centre
    logits = peak - np.einsum("nki,kij,nkj->nk", offset, precision, offset) / 2
    logits -= precision.diagonal(0, 1, 2) @ noise / 2
    r = softmax(logits, axis=1)
    shares = r * weights[:, None]
    count = shares.sum(0)
    covariances = [np.cov(x.T, aweights=w, bias=True) + np.diag(noise) for w in shares.T]
    assert held.dtype == dtype
    assert_allclose(evidence, weights @ logsumexp(logits, axis=1), rtol=error)
    assert_allclose(summary.count, count, rtol=error)
    assert_allclose(summary.entropy, weights @ entr(r), rtol=error)
    assert_allclose(summary.mean, shares.T @ x / count[:, None], atol=error)
    assert_allclose(summary.scatter / count[:, None, None], covariances, atol=error)


@pytest.mark.usefixtures("either_backend")
@pytest.mark.parametrize(
    ("dtype", "distance", "error"),
    [
        ("float64", 1e3, 1e-9),
        ("float64", 1e9, 1e-6),
        ("float32", 1e2, 1e-3),
        ("float32", 1e4, 1e-3),
    ],
)
def test_tight_cluster_far_from_the_centre(dtype, distance, error):
    x, labels = blobs()
    x[labels == 2] += distance
    prior = vg.Prior(1, mean=0, mean_precision=1e-30, dof=2, scale=1)
    fit = vg.fit(x, prior=prior, init=np.eye(3)[labels], dtype=dtype, tol=0, max_iter=3)
    expected = (np.eye(2) + 200 * np.cov(x[labels == 2].T, bias=True)) / 202
    assert_allclose(fit.covariances[2], expected, atol=error)


@pytest.mark.parametrize("seed", range(5))
def test_merged_summaries_equal_the_summary_of_all_rows(seed):
    rng = np.random.default_rng(seed)
    z, shares = 1e6 + rng.normal(size=(3, 50)), rng.dirichlet(np.ones(4), 50).T
    cut = rng.integers(1, 50)
    shares[0, :cut] = 0
    whole, first, second = (
        any_model(3).summarise(Table(z.T[rows], None), shares.T[rows])
        for rows in (slice(None), slice(cut), slice(cut, None))
    )
    merged = first.merged(second)
    for name in ("count", "mean", "scatter", "entropy"):
        assert_allclose(getattr(merged, name), getattr(whole, name), rtol=0, atol=1e-7)


def test_layout_for_accelerators_gives_the_same_fit(monkeypatch):
    x, labels = blobs(rows=4000)
    here = vg.fit(x, prior=textbook_prior(), init=np.eye(3)[labels], tol=0, max_iter=3)
    monkeypatch.setattr("jax.default_backend", lambda: "gpu")
    there = vg.fit(x, prior=here.prior, init=np.eye(3)[labels], tol=0, max_iter=3)
    assert_allclose(there.covariances, here.covariances, rtol=1e-9)


def test_new_row_and_component_counts_compile_nothing():
    x, labels = blobs(rows=140_000)
    vg.fit(x[:12_000], init=np.eye(4)[labels[:12_000]], tol=0, max_iter=1)
    compiled_so_far = compiled._sum_blocks._cache_size()
    fit = vg.fit(x, init=np.eye(3)[labels], tol=0, max_iter=2)
    assert compiled._sum_blocks._cache_size() == compiled_so_far > 0
    assert fit.counts.sum() == pytest.approx(len(x), abs=1e-6)
    assert_allclose(fit.means, [[0, 0], [8, 0], [0, 8]], atol=0.02)


@pytest.mark.usefixtures("either_backend")
@pytest.mark.parametrize("kernel", ["expanded", "centred"])
@pytest.mark.parametrize(
    ("groups", "missing", "labelled"), [(7, 0, False), (0, 0.3, True), (300, 0.2, True)]
)
def test_groups_gaps_and_labels_equal_a_loop_over_rows(
    groups, missing, labelled, kernel, monkeypatch
):
    monkeypatch.setitem(expansion.ACCURACY, "float64", 1e-10 if kernel == "expanded" else 0)
    rng, (rows, columns, components) = np.random.default_rng(groups), (400, 3, 3)
    x = np.where(rng.random((rows, columns)) < missing, np.nan, rng.normal(size=(rows, columns)))
    precision = np.array([random_spd(rng, columns) for _ in range(components)])
    peak, centre = rng.normal(size=components), rng.normal(size=(components, columns))
    lift = rng.normal(size=(components, groups or 1)) * bool(groups)
    shift = rng.normal(size=(*lift.shape, columns)) * bool(groups)
    group, weights, noise = (
        rng.integers(groups or 1, size=rows),
        rng.uniform(1, 3, rows),
        np.r_[1:4] / 50,
    )
    label = np.array([-1, 0, 2])[rng.integers(3, size=rows) * labelled]

    logits, means = np.empty((rows, components)), np.empty((rows, components, columns))
    noises = np.zeros((rows, components, columns, columns))
    for n, k in np.ndindex(rows, components):
        gap, mean, spread = (
            np.isnan(x[n]),
            centre[k] + shift[k, group[n]],
            np.linalg.inv(precision[k]),
        )
        offset, inner = (x[n] - mean)[~gap], np.linalg.inv(spread[np.ix_(~gap, ~gap)])
        means[n, k] = mean + spread[:, ~gap] @ inner @ offset
        noises[n, k] = spread - spread[:, ~gap] @ inner @ spread[~gap] + np.diag(noise * ~gap)
        volume = np.linalg.slogdet(2 * np.pi * noises[n, k][np.ix_(gap, gap)])[1]
        fit = volume - offset @ inner @ offset - precision[k].diagonal() @ (noise * ~gap)
        allowed = label[n] in (-1, [0, 0, 2][k])
        logits[n, k] = peak[k] + lift[k, group[n]] + fit / 2 if allowed else -np.inf
    shares = softmax(logits, axis=1) * weights[:, None]
    mean = np.einsum("nk,nkd->kd", shares, means) / shares.sum(0)[:, None]
    squares = (means - mean)[..., None] * (means - mean)[..., None, :] + noises

    by_group = group if groups else None, tuple(range(groups))
    table = Table(x, None, weights, *by_group, label, ("a", "a", "b"), missing > 0)
    own = [lift / 2, shift] if groups else []
    density = GaussianDensity(peak, centre, np.linalg.cholesky(precision), *own)
    with e_step_for(table, noise, components, "float64") as held:
        summary, evidence = held(joint := LogJoint(lift / 2, density))
    assert_allclose(joint(held.table.rows()).T, logits, atol=1e-10)
    assert_allclose(evidence, weights @ logsumexp(logits, axis=1), rtol=1e-11)
    assert_allclose(summary.mean, mean, atol=1e-10)
    assert_allclose(summary.scatter, np.einsum("nk,nkab->kab", shares, squares), atol=1e-9)
    if groups:
        members = group[:, None] == np.arange(groups)
        sums = np.einsum("ng,nk,nkd->kgd", members, shares, means)
        assert_allclose(summary.group_count, shares.T @ members, atol=1e-10)
        assert_allclose(
            summary.group_count[..., None] * summary.statistics.group_mean, sums, atol=1e-10
        )


@pytest.mark.parametrize("apart", [1, 1e5])
def test_sparse_moments_give_the_fit_of_the_full_product(apart, monkeypatch):
    rng, labels = np.random.default_rng(0), np.arange(10_500) % 6
    x = 5 + apart * rng.normal(size=(6, 30))[labels] + rng.normal(size=(10_500, 30))
    settings = {"init": np.eye(6)[labels], "sample_weight": 1 + labels % 2, "tol": 0, "max_iter": 3}
    monkeypatch.setattr(sparse, "most_shares", lambda *_: np.inf)
    picked = vg.fit(x, prior=textbook_prior(30, mean_precision=1e-12), **settings)
    monkeypatch.setattr(sparse, "most_shares", lambda *_: 0)
    full = vg.fit(x, prior=picked.prior, **settings)
    assert picked.elbo == pytest.approx(full.elbo, rel=1e-11)
    assert_allclose(picked.covariances, full.covariances, atol=1e-9)


@pytest.mark.parametrize("columns", [1, 7, 12, 33, 70])
def test_distances_by_bands_are_mahalanobis(columns):
    rng = np.random.default_rng(columns)
    root, x = np.tril(rng.normal(size=(2, 3, columns, columns))), rng.normal(size=(columns, 5))
    offsets = x - (centre := rng.normal(size=(2, 3, columns)))[..., None]
    expected = np.einsum("...an,...ab,...bn->...n", offsets, root @ root.mT, offsets)
    assert_allclose(squared_distances(root, x, centre), expected)
