"""The learned prior, and the search over K."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from cases import GALAXIES, RAW_FAITHFUL, blobs, random_problem, same_partition, textbook_prior
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.metrics import adjusted_rand_score

import vgmm_numpyro as vg
from vgmm_numpyro.inference.optimise import problem
from vgmm_numpyro.inference.search import explorer

pytestmark = pytest.mark.slow


def log_hyperprior(prior, x):
    """As docs/defaults.md states it, for a full covariance."""
    spread = stats.median_abs_deviation(x) * 1.4826
    c = np.linalg.inv(prior.scale) / prior.dof / np.outer(spread, spread)
    partial = np.linalg.slogdet(prior.scale)[1] - np.log(prior.scale.diagonal()).sum()
    halves = np.log(prior.mean_precision) - prior.mean_precision + len(c) * partial
    return (halves + np.linalg.slogdet(c)[1] - np.trace(c)) / 2 - np.log(prior.dof - len(c) + 1)


def test_learned_prior_maximises_the_stated_objective():
    x, labels = blobs(rows=40)
    x[labels == 1] *= [1.5, 0.6]
    fit = vg.fit(x, tol=1e-12)
    best = fit.elbo + log_hyperprior(fit.prior, x)
    assert fit.scores[3] == pytest.approx(best + np.log(6) - 3 * np.log(2), abs=1e-8)
    shear = np.array([[0, 1], [1, 0]]) * fit.prior.scale[0, 0]
    for change in (-0.02, 0.02):
        for fields in [
            {"mean_precision": fit.prior.mean_precision * (1 + change)},
            {"dof": fit.prior.dof * (1 + change), "scale": fit.prior.scale / (1 + change)},
            {"scale": fit.prior.scale * (1 + change)},
            {"scale": fit.prior.scale + change * shear},
        ]:
            other = vg.fit(x, prior=replace(fit.prior, **fields), init=fit, tol=1e-12)
            assert other.elbo + log_hyperprior(other.prior, x) < best


@pytest.mark.parametrize("seed", range(24))
def test_score_never_falls_while_the_prior_is_learned(seed, monkeypatch):
    x, _, start = random_problem(seed, 30 + 10 * seed, 1 + seed % 5, 1 + seed % 6)
    given = [{}, {"dof": 9}, {"scale": 0.3}][seed // 8]
    scores, step = [], problem.Problem.step

    def recorded(*args):
        state = step(*args)
        scores.append(state.score)
        return state

    monkeypatch.setattr(problem.Problem, "step", recorded)
    covariance = ["full", "tied", "diagonal", "spherical"][seed % 4]
    fit = vg.fit(x, prior=vg.Prior(**given), covariance=covariance, init=start, tol=0, max_iter=50)
    assert np.diff(scores).min() > -1e-8
    assert all(np.max(getattr(fit.prior, name)) == field for name, field in given.items())


def test_alike_components_pool_their_covariances():
    x, labels = blobs()
    unlike = np.where(labels[:, None] == 0, 0.1 * x, x)
    assert vg.fit(x).prior.dof > 100 > 10 > vg.fit(unlike).prior.dof


def test_a_prior_given_in_full_is_the_textbook_model():
    fit = vg.fit(stats.zscore(RAW_FAITHFUL), prior=textbook_prior(), tol=1e-12)
    assert fit.elbo == pytest.approx(-432.072362, abs=1e-6)
    assert not fit.prior.resolution.any()
    assert fit.scores[2] == pytest.approx(fit.elbo - np.log(2))


@pytest.mark.parametrize("process", ["dirichlet", "stick_breaking"])
@pytest.mark.parametrize("rows", [200, 5000])
def test_scores_show_the_choice(rows, process):
    fit = vg.fit(blobs(rows=rows)[0], prior=vg.Prior(process=process))
    assert {2, 3, 4} <= fit.scores.keys()
    assert max(fit.scores, key=fit.scores.get) == fit.n_components == fit.n_active == 3
    assert f"{fit.scores[4] - fit.scores[3]:+.1f} at K = 4" in str(fit)


@pytest.mark.parametrize("seed", range(4))
def test_moves_escape_bad_optima_at_a_given_k(seed):
    """k-means cuts long parallel clusters across, and coordinate ascent cannot undo that."""
    rng = np.random.default_rng(seed)
    labels = np.arange(400) % 4
    x = rng.normal(size=(400, 3)) + 7 * np.column_stack([labels % 2, labels // 2, 0 * labels])
    x += 40 * rng.normal(size=(400, 1))
    moved, stuck = vg.fit(x, 4, seed=seed), vg.fit(x, 4, seed=seed, tol=0, max_iter=19)
    stuck = vg.fit(x, init=stuck, tol=0, max_iter=300)
    assert adjusted_rand_score(labels, moved.predict(x)) > 0.98
    assert moved.elbo > stuck.elbo + 50


@pytest.mark.parametrize("columns", [1, 2, 5])
def test_repeated_rows_do_not_each_earn_a_component(columns):
    x, labels = blobs(columns=columns)
    x[labels == 2] += 16
    weights = np.random.default_rng(0).integers(6, size=len(x))
    assert vg.fit(x, sample_weight=weights).n_components == 3


def test_a_histogram_keeps_its_weight():
    x = np.random.default_rng(0).normal(size=5000) + np.arange(5000) % 2 * 3.5
    values, counts = np.unique((2 * x).round(), return_counts=True)
    assert vg.fit(values, sample_weight=counts).n_components == 2


def test_search_on_noise_with_heavy_tails_ends(monkeypatch):
    races, race = itertools.count(), explorer.race
    monkeypatch.setattr(
        "vgmm_numpyro.inference.search.explorer.race", lambda *a: (next(races), race(*a))[1]
    )
    fit = vg.fit(np.random.default_rng(0).standard_cauchy((1000, 3)))
    assert fit.converged
    assert next(races) < 200


@pytest.mark.parametrize("seed", range(3))
def test_a_given_k_is_as_good_as_the_free_search_was_there(seed):
    for size, score in vg.fit(GALAXIES, seed=seed).scores.items():
        assert size > 5 or vg.fit(GALAXIES, size, seed=seed).scores[size] >= score - 1e-3


def test_spare_components_slice_no_cluster():
    active = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        parts = rng.normal((170, 70), (8, 10), (150, 2)), rng.normal((120, 25), (8, 4), (100, 2))
        active.append(vg.fit(np.vstack(parts), 10, seed=seed).n_active)
    assert active.count(2) >= 19


@pytest.mark.parametrize("seed", range(3))
def test_a_large_concentration_of_sticks_asks_for_more(seed):
    labels = np.arange(1000) % 10
    x = np.random.default_rng(seed).normal(10 * np.column_stack(np.divmod(labels, 4)))
    fit = vg.fit(x, prior=vg.Prior(1e4, process="stick_breaking"), seed=seed)
    assert fit.n_active >= 10


@pytest.mark.parametrize("seed", range(3))
def test_the_printed_weights_are_the_fixed_point(seed):
    """Like men's and women's heights and weights, these overlap so much that the ascent crawls."""
    rng = np.random.default_rng(seed)
    x = np.vstack([rng.normal(0, 1, (300, 2)), rng.normal([1.8, 1.8], [1.1, 1.6], (250, 2))])
    fit = vg.fit(x, 2, seed=seed)
    assert fit.n_active == 2
    assert_allclose(fit.weights, vg.fit(x, init=fit, tol=0, max_iter=500).weights, atol=5e-5)


def test_the_search_stops_at_its_limit_of_work_and_says_so(monkeypatch):
    monkeypatch.setattr(explorer, "_SEARCH_WORK", 0)
    monkeypatch.setattr(explorer, "_FEWEST_PASSES", 5)
    with pytest.warns(vg.ConvergenceWarning, match="limit of work at K = 2"):
        assert vg.fit(blobs()[0]).converged


@pytest.mark.parametrize("seed", range(3))
def test_a_wide_table_gets_diagonal_covariances(seed):
    rng, labels = np.random.default_rng(seed), np.arange(60) % 4
    x = rng.normal(rng.normal(size=(4, 80))[labels])
    fit = vg.fit(x, seed=seed)
    assert fit.prior.covariance == vg.fit(x.repeat(3, 0)).prior.covariance == "diagonal"
    assert same_partition(fit.clusters(x), labels)


def test_a_wide_table_keeps_a_form_that_was_asked_for():
    x = np.random.default_rng(0).normal(size=(30, 40))
    for asked in (
        {"covariance": "full"},
        {"prior": vg.Prior(covariance="full")},
        {"components": 1},
    ):
        assert vg.fit(x, **asked).prior.covariance == "full"


@pytest.mark.usefixtures("optimised")
def test_extra_steps_do_not_pass_for_the_gain_of_a_split():
    rng = np.random.default_rng(1)
    means = 4 * np.random.default_rng(0).normal(size=(5, 4))
    fit = vg.fit(rng.choice(means, 2_000_000) + rng.standard_normal((2_000_000, 4)))
    assert fit.n_components == fit.n_active == 5
