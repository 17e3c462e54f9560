"""Labels, `vg.Gaussian` and the scikit-learn estimators."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from cases import blobs, penguins, random_spd, textbook_prior, with_gaps
from numpy.testing import assert_allclose, assert_array_equal
from scipy import spatial, special, stats
from sklearn.datasets import load_wine
from sklearn.model_selection import GridSearchCV, KFold, LeaveOneOut, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import vgmm_numpyro as vg
from vgmm_numpyro.estimators import Discriminant, VariationalMixture, Whitener

WINE = load_wine(return_X_y=True)


def test_full_labels_give_the_exact_joint_evidence():
    x, codes = blobs(rows=10)
    x, names = x / 8, np.array(["c", "a", "b"])[codes]
    fit = vg.fit(x, prior=textbook_prior(), labels=names)
    each = [vg.fit(x[names == name], 1, prior=textbook_prior()) for name in "abc"]
    of_labels = 3 * special.gammaln(11) + special.gammaln(3) - special.gammaln(33)
    assert list(fit.classes) == ["a", "b", "c"]
    assert fit.elbo == pytest.approx(of_labels + sum(one.elbo for one in each), abs=1e-9)
    assert_allclose(fit.means, [one.means[0] for one in each])
    assert_allclose(
        fit.responsibilities(x, labels=names), names[:, None] == fit.classes, atol=1e-99
    )


def test_unlabelled_rows_help():
    (x, species), rng, scores = penguins(), np.random.default_rng(0), []
    for _ in range(5):
        known = np.ravel([rng.choice(np.flatnonzero(species == s), 2) for s in np.unique(species)])
        labels = np.full(len(x), None)
        labels[known] = species[known]
        fits = vg.fit(x, labels=labels), vg.fit(x[known], labels=species[known])
        scores.append([(fit.classes[fit.predict(x)] == species).mean() for fit in fits])
    both, alone = np.transpose(scores)
    assert both.min() > max(alone.mean(), 0.95)


def test_spare_slots_find_a_class_that_has_no_labels():
    x, codes = blobs(rows=5000)
    labels = np.where((codes < 2) & (np.arange(len(x)) % 1000 == 0), 10 - codes, np.nan)
    fit = vg.fit(x, 3, labels=labels)
    assert list(fit.classes) == [9, 10, None]
    assert_allclose(fit.means, [[8, 0], [0, 0], [0, 8]], atol=0.1)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"labels": [1, 2]}, "one name for each of 600 rows"),
        ({"labels": [1, 2, 3] * 200, "components": 2}, "needs 3 components"),
        ({"labels": [1, 2] * 300, "components": {3: 2}}, "3, which is not among the labels"),
        ({"components": {1: 2}}, "needs labels"),
    ],
)
def test_bad_labels(settings, cause):
    with pytest.raises(ValueError, match=cause):
        vg.fit(blobs()[0], **settings)


@pytest.mark.parametrize("units", [[1, 1, 1], [1e-6, 1, 1e7]])
def test_gaussian_maps(units):
    rng = np.random.default_rng(0)
    x = rng.multivariate_normal([1, 2, 3], random_spd(rng, 3), 50) * units
    gaussian, ml = vg.Gaussian.estimate(x), lambda y: np.cov(y.T, bias=True)
    assert_allclose(gaussian.covariance, ml(x))
    assert_allclose(gaussian.standardize(x), stats.zscore(x))
    assert_allclose(ml(gaussian.whiten(x)), np.eye(3), atol=1e-9)
    assert_allclose(gaussian.decorrelate(x).var(0), gaussian.principal_axes[0])
    assert (np.diff(gaussian.principal_axes[0]) < 0).all()
    distances = spatial.distance.cdist(
        x / units, [x.mean(0) / units], "mahalanobis", VI=np.linalg.inv(ml(x / units))
    )
    assert_allclose(gaussian.mahalanobis(x), distances[:, 0])
    assert gaussian.mahalanobis(x[0]) == pytest.approx(distances[0, 0])
    matrix = rng.normal(size=(2, 3))
    image, rows = gaussian.affine(matrix, [5, 6]), x @ matrix.T + [5, 6]
    assert_allclose(image.mean, rows.mean(0))
    assert_allclose(image.covariance, ml(rows))


def test_gaussians_match_columns_by_name_and_say_what_they_cannot_do():
    frame = pd.DataFrame(blobs()[0], columns=["a", "b"])
    one = vg.fit(frame).component(0)
    assert_allclose(one.mahalanobis(frame[["b", "a"]]), one.mahalanobis(frame.values))
    with pytest.raises(ValueError, match="singular"):
        vg.Gaussian.estimate(frame.assign(c=frame.a + frame.b)).whiten([[1, 2, 3]])
    with pytest.raises(ValueError, match="column 'c' has a variance of 0"):
        vg.Gaussian.estimate(frame.assign(c=0.1)).standardize(frame.assign(c=1))
    with pytest.raises(ValueError, match="positive semidefinite"):
        vg.Gaussian([0, 0], [[1, 2], [2, 1]])
    with pytest.raises(ValueError, match=r"missing value .* row 1"):
        vg.Gaussian.estimate([1, np.nan])


@pytest.mark.parametrize(("boundary", "errors"), [("quadratic", 1), ("linear", 2)])
def test_wine_has_the_published_accuracy(boundary, errors):
    scores = cross_val_score(Discriminant(boundary, "plug_in"), *WINE, cv=LeaveOneOut())
    assert scores.sum() == 178 - errors  # 99.4% and 98.9%


@pytest.mark.parametrize("boundary", ["quadratic", "linear", "nearest_mean"])
def test_boundary_is_the_difference_of_discriminants(boundary):
    x, y = penguins()
    model = Discriminant(boundary, "plug_in", priors=[0.2, 0.5, 0.3]).fit(x, y)
    covariances = [np.cov(x[y == name].T, bias=True) for name in model.classes_]
    pooled = np.average(covariances, axis=0, weights=[(y == name).sum() for name in model.classes_])
    shared = {"linear": pooled, "nearest_mean": pooled.trace() / 4 * np.eye(4)}
    g = [
        -2 * stats.multivariate_normal(x[y == name].mean(0), shared.get(boundary, own)).logpdf(x)
        - 2 * np.log(prior)
        for name, own, prior in zip(model.classes_, covariances, [0.2, 0.5, 0.3], strict=True)
    ]
    s, c, f = model.boundary_between("Gentoo", "Adelie")
    assert_allclose(((x @ s) * x).sum(1) + 2 * x @ c + f, g[2] - g[0], atol=1e-7)
    assert_allclose(model.predict_proba(x), special.softmax(-np.array(g).T / 2, axis=1), atol=1e-9)
    assert s.any() == (boundary == "quadratic")


@pytest.mark.parametrize("rule", ["plug_in", "predictive"])
def test_nearest_mean(rule):
    x, y = WINE
    nearest = spatial.distance.cdist(x, [x[y == k].mean(0) for k in range(3)]).argmin(1)
    agreement = (Discriminant("nearest_mean", rule).fit(x, y).predict(x) == nearest).mean()
    assert agreement >= (1 if rule == "plug_in" else 0.98)


def test_fewer_rows_than_columns():
    (x, y), few = WINE, np.arange(178) % 10 == 0
    assert Discriminant().fit(with_gaps(x[few], 0.05), y[few]).score(x[~few], y[~few]) > 0.85
    with pytest.raises(ValueError, match=r"class 0 has 6 rows in 13 columns.*predictive"):
        Discriminant(rule="plug_in").fit(x[few], y[few])


@pytest.mark.parametrize("rule", ["plug_in", "predictive"])
@pytest.mark.parametrize("boundary", ["quadratic", "linear"])
def test_several_components_learn_a_checkerboard(boundary, rule):
    rng = np.random.default_rng(0)
    cells = rng.integers(3, size=(900, 2))
    x, y = 8 * cells + rng.normal(size=(900, 2)), np.array(["black", "white"])[cells.sum(1) % 2]
    assert Discriminant(boundary, rule).fit(x, y).score(x, y) < 0.8
    assert Discriminant(boundary, rule, components=5).fit(x, y).score(x, y) > 0.99


def test_a_singular_shared_covariance_is_the_limit_of_a_ridge():
    (x, y), model = WINE, Discriminant("linear", "plug_in")
    expected = model.fit(x, y).predict_proba(x)
    padded = np.column_stack([x, x[:, 0] + x[:, 1], np.ones(len(x))])
    assert_allclose(model.fit(padded, y).predict_proba(padded), expected, atol=1e-5)
    telling = np.column_stack([x[:, 2], y])
    assert model.fit(telling, y).score(telling, y) == 1


@parametrize_with_checks(
    [
        VariationalMixture(),
        Discriminant(),
        Discriminant("linear", "plug_in"),
        Discriminant("nearest_mean", "plug_in"),
        Whitener(),
    ]
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_pipelines_grids_and_pickles():
    x, y = blobs(rows=60)
    folds = KFold(3, shuffle=True, random_state=0)
    grid = {"variationalmixture__components": [1, 3]}
    density = GridSearchCV(make_pipeline(Whitener(), VariationalMixture()), grid, cv=folds).fit(x)
    grid = {"discriminant__boundary": ["linear", "quadratic"]}
    classes = GridSearchCV(make_pipeline(Whitener(), Discriminant()), grid, cv=folds).fit(x, y)
    assert list(density.best_params_.values()) == [3]
    assert classes.best_score_ == 1
    for search in (density, classes):
        assert_array_equal(
            pickle.loads(pickle.dumps(search)).predict_proba(x), search.predict_proba(x)
        )
    assert VariationalMixture().fit(x).elbo_ == vg.fit(x).elbo


def test_whitener_inverts_and_zeroes_flat_axes():
    x = blobs()[0] @ [[1, 0, 2], [0, 1, -1]]
    white = (whitener := Whitener()).fit_transform(x)
    assert_allclose(np.cov(white.T, bias=True), np.diag([1, 1, 0]), atol=1e-9)
    assert_allclose(whitener.inverse_transform(white), x, atol=1e-9)


def test_without_scikit_learn_the_message_says_what_to_install():
    program = "import sys; sys.modules['sklearn'] = None; import vgmm_numpyro.estimators"
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "pip install scikit-learn" in run.stderr


def test_names_are_matched_wherever_they_come():
    x, y = penguins()
    frame, y = pd.DataFrame(x, columns=list("abcd")), pd.Series(y)
    model = Discriminant(priors=y.value_counts()).fit(frame, y)
    assert_allclose(model.priors_, Discriminant().fit(frame, y).priors_)
    assert_array_equal(model.fit_.predict(frame[list("dcba")]), model.fit_.predict(x))
    gaussian = Whitener().fit(frame).gaussian_
    assert gaussian.mahalanobis(frame.iloc[0][::-1]) == gaussian.mahalanobis(x[0])


def test_masked_labels_are_unknown():
    x, y = blobs()
    assert list(vg.fit(x, labels=np.ma.masked_less(y - (np.arange(600) % 2) * 9, 0)).classes) == [
        0,
        1,
        2,
    ]


@pytest.mark.parametrize("boundary", ["quadratic", "linear", "nearest_mean"])
def test_the_plug_in_rule_refuses_squares_beyond_floating_point(boundary):
    x, y = np.random.default_rng(0).normal(size=(40, 2)), np.arange(40) % 2
    model = Discriminant(boundary, "plug_in")
    for scale in (1e200, 1e-170):
        with pytest.raises(vg.InputError, match=r"column 1 .* beyond floating point"):
            model.fit(x * [1, scale], y)
    with pytest.raises(vg.InputError, match="row 1 of x is so far"):
        model.fit(x, y).predict([[0, 0], [1e200, 0]])
