"""Missing values, imputation, conditionals and marginals."""

import tracemalloc

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
from cases import DATA, blobs, penguins, same_partition, with_gaps
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import quad
from sklearn.impute import IterativeImputer, KNNImputer

import vgmm_numpyro as vg
from vgmm_numpyro.distributions.gaps import Gaps

pytestmark = pytest.mark.slow

TYPES = ["full", "tied", "diagonal", "spherical"]


@pytest.mark.parametrize("components", [1, None])
def test_missing_at_random_leaves_no_bias(components):
    rng = np.random.default_rng(0)
    x = rng.multivariate_normal([1, -2], [[1, 1.6], [1.6, 4]], 9000)
    x[x[:, 0] > 1.3, 1] = np.nan
    fit = vg.fit(x, components)
    assert np.nanmean(x[:, 1]) < -2.9
    assert fit.counts.sum() == pytest.approx(len(x))
    assert_allclose(fit.means, [[1, -2]], atol=0.08)
    assert_allclose(fit.covariances[0], [[1, 1.6], [1.6, 4]], rtol=0.06)


@pytest.mark.parametrize("seed", range(3))
def test_imputation_beats_scikit_learn_and_knows_its_error(seed):
    x = penguins()[0] / penguins()[0].std(0)
    holed = with_gaps(x, 0.2, seed)
    gaps, (filled, std) = np.isnan(holed), vg.fit(holed).impute(holed, return_std=True)
    for peer in (IterativeImputer(max_iter=100), KNNImputer()):
        assert ((filled - x) ** 2).sum() < ((peer.fit_transform(holed) - x) ** 2).sum()
    assert ((filled - x)[gaps] / std[gaps]).std() == pytest.approx(1, abs=0.15)
    assert_array_equal(filled[~gaps], x[~gaps])
    assert not std[~gaps].any()


@pytest.mark.parametrize("seed", range(3))
def test_the_search_sees_through_gaps(seed):
    x, labels = blobs(seed, columns=5)
    holed = with_gaps(x, 0.25, seed)
    fit, clear = vg.fit(holed), ~np.isnan(holed[:, :2]).any(1)
    assert fit.n_components == 3
    assert same_partition(fit.predict(holed)[clear], labels[clear])
    assert_allclose(fit.covariances.diagonal(0, 1, 2), 1, atol=0.3)


def test_the_bound_rises_and_follows_the_units():
    x = with_gaps(penguins()[0], 0.2)
    fit, units = vg.fit(x, 3), np.array([1e-3, 1, 7, 1e4])
    start = np.random.default_rng(0).dirichlet(np.ones(3), len(x))
    assert np.diff(vg.fit(x, prior=fit.prior, init=start).elbo_trace).min() > -1e-9
    jacobian = (~np.isnan(x)).sum(0) @ np.log(units)
    assert vg.fit(x * units, 3).elbo == pytest.approx(fit.elbo - jacobian, abs=1e-4)


@pytest.mark.parametrize("covariance", TYPES)
def test_conditionals_and_marginals_agree_with_quadrature(covariance):
    x = blobs(rows=6, columns=3)[0] / 3
    fit = vg.fit(x @ [[1, 0.5, 0], [0, 1, 0.3], [0.2, 0, 1]], 3, covariance=covariance)

    def integral(power):
        term = lambda v: v**power * np.exp(fit.log_prob([[0.9, v, 0.4]])[0])  # noqa: E731
        return quad(term, -np.inf, np.inf, epsrel=1e-9)[0]

    mass, first, second = map(integral, range(3))
    mean, variance = first / mass, second / mass - (first / mass) ** 2
    row, conditional = [[0.9, np.nan, 0.4]], fit.condition({2: 0.4, 0: 0.9})
    filled, std = fit.impute(row, return_std=True)
    assert_allclose([fit.log_prob(row), fit.marginal([2, 0]).log_prob([[0.4, 0.9]])], np.log(mass))
    assert_allclose([filled[0, 1], conditional.mean[0]], mean, rtol=1e-6)
    assert_allclose([std[0, 1] ** 2, conditional.covariance[0, 0]], variance, rtol=1e-6)
    assert_allclose(conditional.log_prob([2.0]), fit.log_prob([[0.9, 2, 0.4]]) - np.log(mass))
    assert_allclose(fit.condition({0: 0.9}).condition({1: 0.4}).mean, mean, rtol=1e-6)
    assert fit.log_prob([[np.nan] * 3]) == pytest.approx(0, abs=1e-12)
    assert_allclose(fit.predict_proba([[np.nan] * 3])[0], fit.weights)


@pytest.mark.parametrize("library", [pd, pl])
def test_frames_come_back_as_frames(library):
    frame = library.read_csv(DATA / "penguins.csv")
    fit = vg.fit(frame[list(frame.columns[:4])])
    shuffled = frame[list(frame.columns[::-1])]
    filled, std = fit.impute(shuffled, return_std=True)
    assert (fit.n_rows, type(filled), type(std)) == (344, type(frame), type(frame))
    assert list(filled.columns) == list(shuffled.columns) == ["label", *std.columns]
    assert list(filled["label"]) == list(frame["label"])
    assert filled["body_mass_g"][3] == pytest.approx(fit.marginal("body_mass_g").mean[0])
    assert fit.condition({"body_mass_g": 4000}).columns == fit.columns[:3]
    series = vg.fit(frame["body_mass_g"]).impute(frame["body_mass_g"])
    assert (type(series), series.name) == (type(frame["label"]), "body_mass_g")


def test_every_spelling_of_a_gap_and_an_index_survive():
    x = with_gaps(blobs(rows=30)[0].round(), 0.1)
    nullable = pd.DataFrame(x, index=np.arange(90)[::-1] // 2).astype({0: "Int64", 1: "Float64"})
    fit, nested = vg.fit(x), [[None if np.isnan(v) else v for v in row] for row in x]
    for given in (nullable, nested, np.ma.masked_invalid(x), pl.from_numpy(x).fill_nan(None)):
        assert vg.fit(given).elbo == fit.elbo
        assert_array_equal(np.asarray(fit.impute(given), float), fit.impute(x))
    assert fit.impute(nullable).index.equals(nullable.index)


def test_a_rare_column_and_empty_rows_are_kept():
    x = np.random.default_rng(0).normal(size=(9000, 2))
    x[40:, 1] = x[-3:] = np.nan
    fit = vg.fit(x, 1)
    assert fit.n_rows == 9000
    assert_allclose(fit.means[0], 0, atol=0.3)
    assert_allclose(fit.covariances[0].diagonal(), 1, atol=0.4)


def test_memory_is_bounded_when_every_row_has_its_own_pattern():
    x, labels = blobs(rows=3000, columns=50)
    x, start = with_gaps(x, 0.1), np.eye(3)[labels]
    tracemalloc.start()
    vg.fit(x, init=start, tol=0, max_iter=1).impute(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (
        peak < x.nbytes * 3 * 50 / 5
    )  # A matrix for each row and component takes five times this.


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda fit: fit.condition({"a": 1}), "no column 'a'"),
        (lambda fit: fit.condition({0: 1, 1: 2}), "none is left"),
        (lambda fit: fit.condition({0: np.nan}), "must be finite"),
        (lambda fit: fit.condition([1]), "takes a dict"),
        (lambda fit: fit.marginal([0, 0]), "twice"),
        (lambda fit: fit.marginal([]), "at least one"),
    ],
)
def test_refusals(call, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        call(vg.fit(blobs(rows=20)[0], 3))


@pytest.mark.parametrize("seed", range(3))
def test_nine_tenths_missing_reaches_the_maximum_likelihood(seed):
    x = np.random.default_rng(seed).multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], 9000)
    seen = x[:, 0] < np.quantile(x[:, 0], 0.1)
    best = np.polyval(np.polyfit(*x[seen].T, 1), x[:, 0].mean())
    x[~seen, 1] = np.nan
    assert_allclose(vg.fit(x).means, [[x[:, 0].mean(), best]], atol=0.03)


def test_a_group_that_never_measured_a_column_is_unsure_of_it():
    rng, group = np.random.default_rng(1), np.arange(3000) % 60
    x = 3 * rng.normal(size=(60, 2))[group] + rng.normal(size=(3000, 2))
    holed = np.where((group < 25)[:, None] & [False, True], np.nan, x)
    fit = vg.fit(holed, groups=group)
    filled, std = (each[group < 25, 1] for each in fit.impute(holed, groups=group, return_std=True))
    assert np.sqrt((((filled - x[group < 25, 1]) / std) ** 2).mean()) == pytest.approx(1, abs=0.25)
    assert_allclose(fit.log_prob(x, groups=group)[group == 3], fit.group(3).log_prob(x[group == 3]))


def test_the_compiled_pass_over_gaps_makes_no_call_to_lapack():
    """It would take the many small matrices one at a time."""
    columns = np.array([[0, 2], [1, -1]])
    program = jax.jit(lambda precision: Gaps.of(columns, precision).covariance).lower(
        np.eye(3)[None]
    )
    assert "custom_call" not in program.as_text()
