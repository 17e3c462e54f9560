"""The steps that speed up an ascent reach the optimum that a general optimiser finds."""

import numpy as np
import pytest
from cases import random_spd
from scipy import optimize, stats

import vgmm_numpyro as vg
from vgmm_numpyro.inference.optimise.problem import Problem
from vgmm_numpyro.parts.components.bisection import spikes


def classes(seed, size, columns, rows, alike):
    """Labelled rows, whose covariances are Wishart draws with `alike` spare degrees of freedom."""
    rng = np.random.default_rng(seed)
    wishart = stats.wishart(columns + alike, random_spd(rng, columns))
    roots = (np.linalg.cholesky(np.atleast_2d(wishart.rvs(random_state=rng))) for _ in range(size))
    x = np.vstack([rng.standard_normal((rows, columns)) @ root.T for root in roots])
    return x, np.arange(size).repeat(rows)


@pytest.mark.parametrize("covariance", ["full", "diagonal", "spherical"])
@pytest.mark.parametrize(
    ("size", "columns", "rows", "alike"),
    [(1, 6, 500, 1), (2, 1, 300, 5), (2, 2, 50, 5), (8, 4, 3, 2), (6, 5, 200, 1000)],
)
def test_no_other_dof_scores_higher(covariance, size, columns, rows, alike):
    x, labels = classes(0, size, columns, rows, alike)
    settings = {"covariance": covariance, "labels": labels, "tol": 1e-9}
    fit = vg.fit(x, **settings)
    floor = columns - 1 if covariance == "full" else 0

    def score(log_spare):
        # A given dof has no hyperprior, so it is added here.
        held = vg.fit(x, prior=vg.Prior(dof=floor + np.exp(log_spare)), **settings)
        return held.scores[size] - log_spare

    best = optimize.minimize_scalar(
        lambda t: -score(t), bounds=(np.log(2), 14), options={"xatol": 0.01}
    )
    assert fit.scores[size] >= -best.fun - 1e-4
    assert fit.scores[size] == pytest.approx(score(np.log(fit.prior.dof - floor)), abs=1e-4)
    assert fit.n_iter < 40


SKEWED = np.random.default_rng(0).lognormal(size=(3000, 2))
SLICES = np.eye(8)[SKEWED.sum(1).argsort().argsort() * 8 // len(SKEWED)]


def test_momentum_saves_most_passes():
    quick = vg.fit(SKEWED, init=SLICES)
    plain = vg.fit(SKEWED, init=SLICES, tol=0, max_iter=3 * quick.n_iter)
    assert quick.scores[8] > plain.scores[8]


@pytest.mark.parametrize("max_iter", [5, 12, 31])
def test_an_ascent_that_is_cut_short_ends_on_a_summary_of_the_rows(max_iter, monkeypatch):
    summaries, assessed = [], Problem.assessed

    def noted(*arguments):
        summaries.append((state := assessed(*arguments)).summary.count)
        return state

    monkeypatch.setattr(Problem, "assessed", noted)
    with pytest.warns(vg.ConvergenceWarning):
        fit = vg.fit(SKEWED, init=SLICES, max_iter=max_iter)
    assert any(np.array_equal(fit.summary.count, count) for count in summaries)


@pytest.mark.parametrize(("copies", "found"), [(1, 0), (7, 0), (8, 1), (30, 1)])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_spike_is_a_row_with_many_copies(copies, found, weighted):
    x, weight = np.random.default_rng(0).standard_normal((3, 40)), np.r_[copies, np.ones(39)]
    if not weighted:
        x, weight = x.repeat(weight.astype(int), axis=1), np.ones(39 + copies)
    assert [weight @ side for side in spikes(x, weight)] == [copies] * found


@pytest.mark.parametrize("start", [{"init": SLICES}, {"labels": SLICES.argmax(1)}])
def test_a_given_start_resumes_under_weight_covariates(start, tmp_path):
    settings = {"weight_covariates": np.arange(3000) % 7, "tol": 0, "max_iter": 3, **start}
    first, again = (vg.fit(SKEWED, checkpoint=tmp_path / "kept", **settings) for _ in range(2))
    assert again.elbo == first.elbo
