"""Values that are not continuous draws, and rows that are not independent ones."""

import numpy as np
import pytest
from cases import RAW_FAITHFUL, blobs, same_partition, textbook_prior
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.metrics import adjusted_rand_score

import vgmm_numpyro as vg

pytestmark = pytest.mark.slow


@pytest.fixture(params=range(3))
def rng(request):
    return np.random.default_rng(300 + request.param)


def two_clusters(rng, rows=100):
    labels = np.arange(rows) % 2
    return rng.normal(size=(rows, 3)) + np.outer(labels, [8, 0, 0]), labels


def assert_clusters(fit, x, labels, **groups):
    assert fit.n_clusters == len(set(labels))
    assert adjusted_rand_score(labels, fit.clusters(x, **groups)) > 0.97


# Ties in a column


@pytest.mark.parametrize("columns", [1, 2])
def test_a_ceiling(columns, rng):
    labels = np.arange(2000) % 2
    x = rng.normal(size=(2000, columns)) + 6 * labels[:, None]
    x[:, 0] = np.minimum(x[:, 0], np.quantile(x[:, 0], 0.96))
    assert_clusters(vg.fit(x), x, labels)


@pytest.mark.parametrize("components", [None, 3])
def test_many_zeros(components, rng):
    x, labels = blobs(rng.integers(100))
    x = np.column_stack([x, rng.exponential(size=(600, 2)) * (rng.random((600, 2)) < 0.4)])
    assert_clusters(vg.fit(x, components), x, labels)


def test_many_zeros_hide_no_clusters_in_their_own_column(rng):
    labels = np.repeat([0, 1, 2, 3], [500, 100, 100, 100])
    x = np.column_stack([rng.normal(8 * labels) * (labels > 0), rng.normal(size=800)])
    assert_clusters(vg.fit(x), x, labels)


@pytest.mark.parametrize(("coarse", "fine", "share"), [(1, 0.1, 0.5), (1, 1e-6, 0.8), (5, 1, 0.4)])
def test_mixed_rounding_and_heaping(coarse, fine, share, rng):
    steps = np.where(rng.random(3000) < share, coarse, fine)
    fit = vg.fit((rng.normal(75, 10, 3000) / steps).round() * steps)
    assert (fit.n_components, fit.design_effect) == (1, 1)
    assert fit.covariances[0, 0, 0] == pytest.approx(100, rel=0.1)


@pytest.mark.parametrize("named", [True, False])
def test_a_column_that_is_constant_within_groups(named, rng):
    (x, labels), group = blobs(rng.integers(100)), np.arange(600) % 30
    x, groups = np.column_stack([x, rng.normal(size=30)[group]]), group if named else None
    assert_clusters(vg.fit(x, groups=groups), x, labels, groups=groups)


@pytest.mark.parametrize("columns", [np.s_[:], np.s_[:1]], ids=["whole rows", "one column"])
@pytest.mark.parametrize("fill", [1e20, 9.96921e36])
def test_fill_values_disturb_no_other_component(fill, columns, rng):
    x, labels = two_clusters(rng, 600)
    x[:5, columns] = fill
    fit = vg.fit(x)
    assert_allclose(fit.counts, [298, 297, 5], atol=0.1)
    assert fit.n_clusters == 3
    for k, rows in enumerate(x[5:][labels[5:] == label] for label in (1, 0)):
        assert_allclose(fit.means[k], rows.mean(0), atol=0.01)
        assert_allclose(fit.covariances[k], np.cov(rows.T), atol=0.05)


@pytest.mark.parametrize("seed", range(3))
def test_a_gap_among_six_rows_is_no_rounding_step(seed):
    x = np.column_stack([[1, 1, 1, 11, 11, 11], [3, 5, 1, 3, 5, 1]])
    assert same_partition(vg.fit(x, 2, seed=seed).predict(x), x[:, 0])


# Rows that repeat


@pytest.mark.parametrize("decimals", [1, 12])
@pytest.mark.parametrize("count", [40, 100, 200])
def test_people_seen_ten_times(count, decimals, rng):
    people, labels = two_clusters(rng, count)
    x = np.column_stack([people.repeat(10, 0), rng.normal(size=10 * count)]).round(decimals)
    fit = vg.fit(x)
    assert_clusters(fit, x, labels.repeat(10))
    assert fit.design_effect == pytest.approx(min((3 * 10 + 1) / 4, len(x) / 150), rel=0.05)


@pytest.mark.parametrize("varying", [2, 6])
def test_subjects_keep_their_clusters_beside_many_varying_columns(varying, rng):
    people, labels = blobs(rng.integers(100), rows=33)
    x = np.column_stack([people.repeat(8, 0), rng.normal(size=(792, varying))])
    assert_clusters(vg.fit(x), x, labels.repeat(8))


@pytest.mark.parametrize("named", [True, False])
def test_columns_of_a_few_sites_leave_the_rows_their_clusters(named, rng):
    labels, site = np.arange(600) % 3, rng.integers(30, size=600)
    x = np.column_stack([rng.normal(8 * labels), rng.normal(size=(30, 3))[site]])
    assert_clusters(vg.fit(x, groups=(groups := site if named else None)), x, labels, groups=groups)


def test_weighted_answers_on_a_short_scale(rng):
    x, weights = rng.integers(1, 6, (600, 4)), 1000 * rng.lognormal(0, 0.8, 600)
    assert 100 < vg.fit(x, 1, sample_weight=weights).summary.count < 600


@pytest.mark.parametrize("first", [5, 300])
def test_a_stream_learns_the_discount_as_weights_arrive(first, rng):
    x, weights = rng.permutation(blobs()[0]), 1000 * rng.lognormal(0, 0.8, 600)
    weights[:first] = 1
    fit = vg.fit(x[:first])
    for rows in np.array_split(np.arange(first, 600), 10):
        fit = fit.update(x[rows], sample_weight=weights[rows])
    assert fit.n_clusters == 3
    assert fit.design_effect == pytest.approx(weights @ weights / weights.sum(), rel=0.25)


@pytest.mark.parametrize("weight", [1, 50])
def test_a_batch_may_lack_a_column(weight, rng):
    x, weights = rng.permutation(blobs(rows=100)[0]), np.full(150, weight)
    fit = vg.fit(x[:150], sample_weight=weights).update(
        x[150:] * [1, np.nan], sample_weight=weights
    )
    assert (fit.n_clusters, fit.design_effect) == (3, weight)


def test_weighted_people_with_a_column_that_few_have(rng):
    people, labels = two_clusters(rng)
    x = np.column_stack([people, np.where(np.arange(100) < 8, rng.normal(size=100), np.nan)])
    fit = vg.fit(x, sample_weight=np.full(100, 10))
    assert_clusters(fit, x, labels)
    assert fit.design_effect == pytest.approx(10)


@pytest.mark.parametrize("whole", [False, True])
def test_survey_weights(whole, rng):
    (x, labels), weights = blobs(rng.integers(100)), 2000 * rng.lognormal(0, 0.8, 600)
    x, weights = ((3 * x).round(), weights.round()) if whole else (x, weights)
    fit = vg.fit(x, sample_weight=weights)
    assert fit.n_components == 3
    assert_clusters(fit, x, labels)
    assert fit.counts.sum() == pytest.approx(weights.sum())
    assert whole or fit.design_effect == pytest.approx(weights @ weights / weights.sum(), rel=0.2)


def test_a_light_outlier_keeps_its_own_component():
    fit = vg.fit(np.vstack([blobs()[0], [1e6, 1e6]]), sample_weight=np.r_[[1000] * 600, 100])
    assert_allclose(fit.counts, [2e5, 2e5, 2e5, 100], rtol=1e-3)


def tallied(x):
    values, counts = np.unique(x, axis=0, return_counts=True)
    return {"x": values, "sample_weight": counts}


INDEPENDENT = {
    "a histogram": lambda rng: tallied((3 * rng.normal(size=(10**6, 1))).round()),
    "a histogram of two columns": lambda rng: tallied((4 * rng.normal(size=(10**5, 2))).round()),
    "log-spaced bins": lambda rng: tallied(1.3 ** (5 * rng.normal(size=(10**4, 1))).round()),
    "a flat disc": lambda rng: tallied([c for c in rng.integers(-9, 10, (10**4, 2)) if c @ c < 81]),
    "patterns of answers": lambda rng: tallied(rng.binomial(4, 0.3, (10**4, 5))),
    "one-hot patterns": lambda rng: tallied(np.eye(30)[rng.integers(30, size=3000)]),
    "finely rounded": lambda rng: {"x": rng.normal(size=30_000).round(4)},
    "a derived column": lambda rng: {
        "x": (ab := rng.binomial(40, 0.5, (5000, 2))) @ np.eye(2, 3)
        + np.outer(ab[:, 0] / ab[:, 1] ** 2, [0, 0, 1])
    },
    "a pile": lambda rng: {"x": np.vstack([rng.normal(size=(100, 2)), np.ones((300, 2))])},
    "Old Faithful's durations": lambda rng: {"x": RAW_FAITHFUL[:, 0]},
}


@pytest.mark.parametrize("kind", INDEPENDENT)
def test_rows_that_agree_by_chance_are_not_discounted(kind, rng):
    assert vg.fit(**INDEPENDENT[kind](rng), components=1).design_effect == 1


def test_the_discount_can_be_given_and_spares_a_prior_in_full():
    x, weights = blobs(rows=30)[0], np.full(90, 4)
    counted = vg.fit(x, 1, sample_weight=weights, prior=vg.Prior(design_effect=2))
    textbook = vg.fit(x, 1, sample_weight=weights, prior=textbook_prior())
    assert counted.summary.count == pytest.approx(180)
    assert textbook.summary.count == pytest.approx(360)
    assert "design effect is 2.0" in str(counted)
    with pytest.raises(vg.InputError, match="design_effect must be one positive number"):
        vg.fit(x, prior=vg.Prior(design_effect=0))


@pytest.mark.parametrize("weighted", [True, False])
def test_numpyro_agrees_with_a_discounted_fit(weighted):
    import jax
    from numpyro.infer import TraceEnum_ELBO

    x, copies = blobs(rows=10)[0], np.arange(30) % 4 + 2
    x, weights = (x, 7.5 * copies) if weighted else (x.repeat(copies, 0), None)
    fit = vg.fit(x, sample_weight=weights, tol=1e-13)
    with jax.enable_x64(True):
        arguments = vg.guide_params(fit), vg.model, vg.guide, x, fit.prior, weights
        loss = jax.jit(lambda key: TraceEnum_ELBO(max_plate_nesting=1).loss(key, *arguments))
        assert -float(loss(jax.random.key(0))) == pytest.approx(fit.elbo, abs=1e-4)
    assert fit.design_effect > 3
    assert vg.cross_check(fit, x, sample_weight=weights).passed


@pytest.mark.parametrize("first", [1, 300])
def test_an_update_and_a_saved_fit_keep_the_discount(first, rng, tmp_path):
    x, weights = rng.normal(size=(600, 2)), np.full(600, 500.0)
    vg.fit(x[:first], 1, sample_weight=weights[:first]).save(tmp_path / "fit")
    fit = vg.load(tmp_path / "fit").update(x[first:], sample_weight=weights[first:])
    assert fit.design_effect == pytest.approx(500)
    again = vg.fit(x, sample_weight=weights, prior=fit.prior)
    assert fit.elbo == pytest.approx(again.elbo, abs=1e-3)


def test_a_histogram_of_densities_is_warned_of(rng):
    heights, edges = np.histogram(stats.norm([0, 5]).rvs((2000, 2), rng), 40, density=True)
    with pytest.warns(UserWarning, match="add up to only 3"):
        vg.fit(edges[1:], sample_weight=heights)
