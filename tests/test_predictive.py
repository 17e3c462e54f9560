"""The posterior predictive against quadrature and SciPy."""

import numpy as np
import pytest
import truth
from cases import GALAXIES, RAW_FAITHFUL, random_problem
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, stats

import vgmm_numpyro as vg


@pytest.mark.parametrize("rows", [1, 10, 82])
def test_density_integrates_to_one_in_one_column(rows):
    fit = vg.fit(GALAXIES[:: 82 // rows][:rows], 3)
    # Substituting x = centre + tan(angle) brings the heavy tails into a finite range.
    angle = np.linspace(-np.pi / 2, np.pi / 2, 400_001)[1:-1]
    density = np.exp(fit.log_prob(fit.means[0] + np.tan(angle))) / np.cos(angle) ** 2
    assert integrate.simpson(density, x=angle) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize("rows", [10, 272])
def test_density_integrates_to_one_in_two_columns(rows):
    fit = vg.fit(RAW_FAITHFUL[:rows], 3)
    u, step = np.linspace(-16, 16, 1201, retstep=True)
    grid = np.stack(np.meshgrid(3.5 + np.sinh(u), 70 + 10 * np.sinh(u)), axis=-1).reshape(-1, 2)
    volume = 10 * np.outer(np.cosh(u), np.cosh(u)).ravel() * step**2
    assert np.exp(fit.log_prob(grid)) @ volume == pytest.approx(1, abs=1e-5)


def test_one_component_predicts_the_ratio_of_evidences():
    x, prior, _ = random_problem(0, 11, 3, 1)
    fit = vg.fit(x[:10], prior=prior)
    ratio = truth.log_evidence_of_one(x, fit.prior) - truth.log_evidence_of_one(x[:10], fit.prior)
    assert fit.log_prob(x[10:])[0] == pytest.approx(ratio, abs=1e-10)


def student_ts(fit):
    q = fit.posterior.components
    dofs = q.dof + 1 - q.mean.shape[1]
    shapes = np.linalg.inv(q.scale) * ((1 + 1 / q.mean_precision) / dofs)[:, None, None]
    return [stats.multivariate_t(*args) for args in zip(q.mean, shapes, dofs, strict=True)]


@pytest.mark.parametrize("columns", [1, 2, 6])
def test_predictions_are_those_of_scipys_student_t(columns):
    x, prior, _ = random_problem(columns, 30, columns, 3)
    fit = vg.fit(x, prior=prior)
    joint = np.stack([t.pdf(x) for t in student_ts(fit)], axis=1) * fit.weights
    assert_allclose(fit.log_prob(x), np.log(joint.sum(1)), atol=1e-10)
    assert_allclose(fit.predict_proba(x), joint / joint.sum(1, keepdims=True), atol=1e-10)
    assert_array_equal(fit.predict(x), joint.argmax(1))


def test_far_query_stays_finite():
    fit, far = vg.fit(RAW_FAITHFUL, 2), [[1e4, -1e5], [1e90, 1e90]]
    assert np.isfinite(fit.log_prob(far)).all()
    assert_allclose(fit.predict_proba(far).sum(1), 1)
    assert_allclose(fit.responsibilities(far).sum(1), 1)


@pytest.mark.parametrize("direction", [(1, 0), (0, 1), (1, -1)])
def test_samples_follow_the_predictive(direction):
    x, prior, _ = random_problem(2, 12, 2, 2)
    fit, a = vg.fit(x, prior=prior), np.array(direction)
    parts = [stats.t(t.df, a @ t.loc, np.sqrt(a @ t.shape @ a)) for t in student_ts(fit)]

    def cdf(value):
        return fit.weights @ [part.cdf(value) for part in parts]

    assert stats.kstest(fit.sample(100_000) @ a, cdf).pvalue > 0.001


def test_samples_are_seeded():
    fit = vg.fit(GALAXIES, 3)
    assert_array_equal(fit.sample(5, seed=1), fit.sample(5, seed=1))
    assert not np.array_equal(fit.sample(5, seed=1), fit.sample(5, seed=2))
    assert fit.sample(0).shape == (0, 1)


@pytest.mark.parametrize("offset", [0, 1e9])
def test_many_rows_get_the_component_that_float64_gives(offset):
    """They are screened in float32. Half of these lie within 1e-9 of a border."""
    rng = np.random.default_rng(0)
    labels = np.arange(600) % 3
    x = (rng.normal(size=(3, 8))[labels] + rng.normal(size=(600, 8))) * np.logspace(-3, 3, 8)
    fit = vg.fit(x := x + offset, init=np.eye(3)[labels])
    low, high = (x[rng.choice(np.flatnonzero(labels == k), 10_000)] for k in (0, 1))
    for _ in range(30):
        middle = (low + high) / 2
        first = fit.log_joint(middle).argmax(1)[:, None] == 0
        low, high = np.where(first, middle, low), np.where(first, high, middle)
    rows = np.concatenate([low, fit.sample(10_000), 1e40 * x[:1]])
    assert (fit.predict(rows) == fit.log_joint(rows).argmax(1)).all()


def test_many_rows_that_overflow_float32_get_their_exact_labels():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(20_000, 8)) * np.array([0.2, 1, 5])[np.arange(20_000) % 3, None]
    fit, far = vg.fit(x[:600], 3), x * 2e18
    assert (fit.predict(far) == fit.log_joint(far).argmax(1)).all()
