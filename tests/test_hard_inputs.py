"""Inputs on which other mixtures fail, each with its right answer under default settings."""

import numpy as np
import pytest
from cases import blobs, same_partition
from numpy.testing import assert_allclose
from sklearn.metrics import adjusted_rand_score

import vgmm_numpyro as vg

pytestmark = pytest.mark.slow


@pytest.fixture(params=range(3))
def seed(request):
    return request.param


@pytest.fixture
def rng(seed):
    return np.random.default_rng(100 + seed)


def assert_finds(fit, x, labels):
    assert adjusted_rand_score(labels, fit.predict(x)) > 0.99


def by_position(fit):
    return fit.covariances[np.argsort(fit.means @ [1, 2])]


@pytest.mark.parametrize("unit", [1e-4, 1e6, [1e-3, 1e5]])
def test_units(unit, seed):
    x, labels = blobs(seed)
    plain, scaled = vg.fit(x, seed=seed), vg.fit(x * unit, seed=seed)
    assert plain.n_components == plain.n_clusters == 3
    assert_finds(plain, x, labels)
    assert same_partition(plain.predict(x), scaled.predict(x * unit))
    jacobian = len(x) * np.log(unit * np.ones(2)).sum()
    assert scaled.elbo == pytest.approx(plain.elbo - jacobian, abs=1e-6)


@pytest.mark.parametrize(("offset", "dtype"), [(1.7e9, np.float64), (1e4, np.float32)])
def test_offsets(offset, dtype, seed):
    x = blobs(seed)[0]
    moved = (x + offset).astype(dtype)
    plain, fit = vg.fit(x, seed=seed), vg.fit(moved, seed=seed)
    assert same_partition(plain.predict(x), fit.predict(moved))
    assert_allclose(by_position(fit), by_position(plain), atol=1e-3)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(
    "extra",
    [
        lambda x: x[:, 0],
        lambda x: x.sum(1),
        lambda x: np.full(len(x), 7.0),
        lambda x: (np.arange(len(x)) / 10 + 0.3) - np.arange(len(x)) / 10,
    ],
    ids=["copy", "sum", "constant", "constant to rounding"],
)
def test_redundant_column(extra, dtype, seed):
    x, labels = blobs(seed)
    x = np.column_stack([x, extra(x)])
    fit = vg.fit(x, seed=seed, dtype=dtype)
    assert fit.n_components == 3
    assert_finds(fit, x, labels)


@pytest.mark.parametrize("columns", [1, 2, 5])
@pytest.mark.parametrize("rounded", [False, True])
def test_one_gaussian(rounded, columns, rng, seed):
    x = 1.5 * rng.normal(size=(5000, columns))
    assert vg.fit(x.round() if rounded else x, seed=seed).n_components == 1


@pytest.mark.parametrize("columns", [10, 50])
@pytest.mark.parametrize("rotated", [False, True])
def test_many_columns(columns, rotated, rng, seed):
    x, labels = blobs(seed, columns=columns)
    x = x @ np.linalg.qr(rng.normal(size=(columns, columns)))[0] if rotated else x
    fit = vg.fit(x, seed=seed)
    assert fit.n_components == fit.n_clusters == 3
    assert_finds(fit, x, labels)


@pytest.mark.parametrize("columns", [1, 2])
def test_one_cluster_far_from_the_others(columns, rng, seed):
    x = np.repeat([0, 8, 1000], 200)[:, None] + rng.normal(size=(600, columns))
    fit = vg.fit(x, seed=seed)
    assert fit.n_components == 3
    assert_allclose(fit.covariances.diagonal(0, 1, 2), 1, atol=0.3)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("outlier", [1e6, 99_999_999, 1e11])
def test_outlier(outlier, dtype, seed):
    x, labels = blobs(seed)
    fit = vg.fit(np.vstack([x, [outlier, outlier]]), seed=seed, dtype=dtype)
    assert_finds(fit, x, labels)
    assert_allclose(fit.counts, [200, 200, 200, 1], atol=1)
    assert (fit.n_clusters, fit.clusters([[outlier, outlier]])[0]) == (4, 3)
    for k, blob in zip(fit.predict(x[::200]), np.split(x, 3), strict=True):
        assert_allclose(fit.means[k], blob.mean(0), atol=0.03)
        assert_allclose(fit.covariances[k], np.cov(blob.T), atol=0.2)


@pytest.mark.parametrize("point", [(20, 20), (4, 4), (0.5, 0.5)])
def test_identical_rows(point, seed):
    x, labels = blobs(seed)
    fit = vg.fit(np.vstack([x, np.tile(point, (50, 1))]), seed=seed)
    assert fit.n_components == 4
    assert_finds(fit, x, labels)
    assert fit.counts[3] == pytest.approx(50, abs=2)
    assert np.isfinite(fit.log_prob([point])).all()


@pytest.mark.parametrize(("rows", "few", "columns"), [(10_000, 20, 2), (99_900, 100, 8)])
@pytest.mark.parametrize("width", [0.1, 1])
def test_rare_cluster(rows, few, columns, width, rng, seed):
    rare = 8 * np.ones(columns) / columns**0.5 + width * rng.normal(size=(few, columns))
    fit = vg.fit(np.vstack([rng.normal(size=(rows, columns)), rare]), seed=seed)
    assert_allclose(fit.counts, [rows, few], atol=1)
    assert fit.n_clusters == 2


@pytest.mark.parametrize(("rows", "across"), [(1000, 10), (5000, 7)])
def test_fifty_clusters_on_a_grid(rows, across, rng, seed):
    labels = np.arange(rows) % 50
    x = 10 * np.column_stack(np.divmod(labels, across)) + rng.normal(size=(rows, 2))
    fit = vg.fit(x, seed=seed)
    assert fit.n_components == fit.n_clusters == 50
    assert_finds(fit, x, labels)


@pytest.mark.parametrize("covariance", ["full", "auto"])
@pytest.mark.parametrize("components", [None, 5])
@pytest.mark.parametrize("shape", [(1, 1), (1, 3), (2, 2), (3, 2), (4, 30), None])
def test_degenerate_data_gives_a_finite_fit(shape, components, covariance, rng):
    x = rng.normal(size=shape) if shape else np.full((40, 3), 2.5)
    fit = vg.fit(x, components, covariance=covariance)
    assert fit.n_components == (components or fit.n_active)
    for result in (fit.elbo, fit.covariances, fit.log_prob(x), fit.sample(3), fit.clusters(x)):
        assert np.isfinite(result).all()
    assert "component" in str(fit)


def test_fewer_rows_than_columns_gives_a_usable_density(rng):
    fit = vg.fit(rng.normal(size=(30, 40)))
    true_log_density = -40 * np.log(2 * np.pi * np.e) / 2
    assert fit.n_components == 1
    assert fit.log_prob(rng.normal(size=(500, 40))).mean() > true_log_density - 5


@pytest.mark.parametrize("flaw", ["finer values", "float noise"])
def test_rounded_column_with_a_flaw(flaw, rng):
    exact = rng.normal(0, 1.5, 5000)
    finer = np.where(np.arange(5000) < 50, exact, exact.round())
    x = finer if flaw == "finer values" else exact.round() + 1e-13 * rng.normal(size=5000)
    assert vg.fit(x).n_components == 1


def test_coarse_levels_count_as_rounding_unless_told_otherwise():
    x = np.repeat([0, 50, 100], 100)
    assert "x0 to 50" in str(vg.fit(x))
    assert vg.fit(x, prior=vg.Prior(resolution=1)).n_clusters == 3


def test_weights_that_sum_to_one_get_a_warning():
    with pytest.warns(UserWarning, match="counts rows"):
        assert vg.fit(blobs()[0], sample_weight=np.full(600, 1e-3)).n_components == 1
