"""Draws, the linear-response correction, NUTS, and what ArviZ makes of them."""

import sys

import arviz as az
import numpy as np
import pandas as pd
import pytest
from cases import DATA, RAW_FAITHFUL, blobs, random_problem, textbook_prior
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.datasets import load_wine

import vgmm_numpyro as vg

FRAME = pd.read_csv(DATA / "faithful.csv")


def flat(data, name, group="posterior"):
    values = data[group][name].to_numpy()
    return values.reshape(-1, *values.shape[2:])


def elpd(data):
    loo = az.loo(data)
    return loo.elpd if hasattr(loo, "elpd") else loo.elpd_loo


def test_groups_dimensions_and_names():
    data = vg.to_arviz(vg.fit(FRAME, 2), FRAME[["waiting", "eruptions"]], draws=50)
    assert data.posterior["covariance"].dims[2:] == ("component", "feature", "other_feature")
    assert list(data.posterior["feature"].to_numpy()) == ["eruptions", "waiting"]
    assert data.posterior_predictive["x"].shape == (1, 50, 272, 2)
    assert data.prior["mean"].shape == (1, 50, 2, 2)
    assert_array_equal(data.observed_data["x"], RAW_FAITHFUL)
    assert_allclose(
        flat(data, "covariance") @ flat(data, "precision"), [[np.eye(2)] * 2] * 50, atol=1e-9
    )


def test_log_likelihood_is_scipys():
    x, prior, _ = random_problem(0, 20, 2, 2)
    data = vg.to_arviz(vg.fit(x, prior=prior), x, draws=3)
    for draw in range(3):
        parts = zip(
            *(flat(data, name)[draw] for name in ("weights", "mean", "covariance")), strict=True
        )
        density = sum(w * stats.multivariate_normal(m, c).pdf(x) for w, m, c in parts)
        assert_allclose(flat(data, "x", "log_likelihood")[draw], np.log(density))


@pytest.mark.parametrize("process", ["dirichlet", "stick_breaking"])
@pytest.mark.parametrize("covariance", ["full", "tied", "diagonal", "spherical"])
def test_mean_field_draws_average_to_the_predictive(covariance, process):
    x = RAW_FAITHFUL[:15] / [1, 10]
    prior = vg.Prior(mean_precision=0.5, dof=5, scale=0.7, process=process)
    fit = vg.fit(x, 3, prior=prior, covariance=covariance)
    data = vg.to_arviz(fit, x, draws=20_000, uncertainty="mean_field")
    densities = np.exp(flat(data, "x", "log_likelihood"))
    errors = (densities.mean(0) - np.exp(fit.log_prob(x))) / stats.sem(densities)
    assert np.abs(errors).max() < 4.5
    simulated = flat(data, "x", "posterior_predictive")[:, 0].sum(1)
    assert stats.ks_2samp(simulated, fit.sample(20_000).sum(1)).pvalue > 1e-4
    assert_allclose(flat(data, "precision", "prior").mean(0), [3.5 * np.eye(2)] * 3, atol=0.08)


def test_correction_equals_the_response_to_a_tilted_prior():
    """Adding t to alpha_0k tilts the posterior by t ln pi_k, so dE[ln pi_k] / dt = Var ln pi_k."""
    x = np.random.default_rng(0).normal(size=(2000, 2)) + np.arange(2000)[:, None] % 2 * 2.2
    fit = vg.fit(x, prior=textbook_prior(2, [1, 1]), tol=0, max_iter=3000)
    tilted = vg.fit(x, prior=textbook_prior(2, [1.01, 1]), init=fit, tol=0, max_iter=3000)
    response = (tilted.posterior.weights.expected_log - fit.posterior.weights.expected_log) / 0.01
    variances = {
        name: np.log(flat(vg.to_arviz(fit, x, 40_000, 0, name, max_rows=1), "weights")[:, 0]).var()
        for name in ("linear_response", "mean_field")
    }
    assert variances["linear_response"] == pytest.approx(response[0], rel=0.04)
    assert variances["mean_field"] < response[0] / 2


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"covariance": "tied", "prior": vg.Prior(process="stick_breaking")},
        {"covariance": "diagonal", "sample_weight": np.arange(700) % 3},
    ],
)
@pytest.mark.slow
def test_corrected_spreads_match_nuts(settings):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(700, 3)) + (rng.random((700, 1)) < 0.4) * np.array([2.2, 1.7, 1])
    fit, weights = vg.fit(x, 2, **settings), {"sample_weight": settings.get("sample_weight")}
    exact, ours = (
        vg.nuts(fit, x, chains=2, hold_prior=True, **weights),
        vg.to_arviz(fit, x, 4000, **weights),
    )
    for name in ("weights", "mean"):
        assert_allclose(flat(ours, name).std(0), flat(exact, name).std(0), rtol=0.15)
        assert_allclose(flat(ours, name).mean(0), flat(exact, name).mean(0), atol=0.03)


@pytest.mark.parametrize("covariance", ["full", "tied", "diagonal", "spherical"])
@pytest.mark.parametrize("concentration", [1e-3, 10])
def test_draws_stay_in_their_supports_with_empty_or_redundant_components(concentration, covariance):
    fit = vg.fit(FRAME, 7, prior=vg.Prior(concentration), covariance=covariance, max_iter=5000)
    data = vg.to_arviz(fit, FRAME, draws=300)
    assert flat(data, "weights").min() >= 0
    assert_allclose(flat(data, "weights").sum(1), 1)
    assert np.isfinite(np.linalg.cholesky(flat(data, "covariance"))).all()
    assert np.isfinite(flat(data, "x", "log_likelihood")).all()


def test_pareto_k_tells_overlap_from_separation():
    noise = np.random.default_rng(0).normal(size=1000)
    data = [noise + np.arange(1000) % 2 * gap for gap in (2.5, 6, 100)]
    overlapping, apart, exact = (vg.to_arviz(vg.fit(x, 2), x, 1).attrs["pareto_k"] for x in data)
    assert overlapping > 0.7 > apart > exact == -np.inf


def test_relabelled_chains_mix_and_arviz_reads_them():
    fit = vg.fit(FRAME, 2)
    data = vg.nuts(fit, FRAME)
    assert max(float(values.max()) for values in az.rhat(data).data_vars.values()) < 1.01
    assert_allclose(flat(data, "mean").mean(0), fit.means, rtol=0.002)
    assert not data.sample_stats["diverging"].any()
    assert data.posterior["prior_log_dof"].std() > 0.3
    assert len(az.summary(data, var_names=["weights", "mean"])) == 6
    ranking = az.compare({"two": data, "one": vg.to_arviz(vg.fit(FRAME, 1), FRAME)})
    assert list(ranking.index) == ["two", "one"]


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
@pytest.mark.parametrize(
    "method", ["linear_response", "mean_field", pytest.param("nuts", marks=pytest.mark.slow)]
)
def test_loo_is_not_flattered_by_a_learned_prior(method):
    x = load_wine().data
    fit, fold = vg.fit(x, 1), np.arange(len(x)) % 30
    refitted = sum(vg.fit(x[fold != n], 1).log_prob(x[fold == n]).sum() for n in range(30))
    data = vg.nuts(fit, x, 500, 2) if method == "nuts" else vg.to_arviz(fit, x, uncertainty=method)
    assert elpd(data) == pytest.approx(refitted, abs=25)


def test_mean_field_draws_stay_the_guides_own():
    x = load_wine().data
    fit = vg.fit(x, 1)
    draws = flat(vg.to_arviz(fit, x, 2000, uncertainty="mean_field"), "precision")[:, 0]
    wishart = stats.wishart(fit.posterior.components.dof[0], fit.posterior.components.scale[0])
    assert_allclose(draws.var(0), wishart.var(), rtol=0.15)


@pytest.mark.parametrize("columns", [1, 2])
def test_loo_pit_is_uniform_and_a_conflicting_prior_shows(columns):
    x = blobs(rows=100)[0][:, :columns]
    data = vg.to_arviz(vg.fit(x), x)
    data = data.sel(feature="x0") if columns > 1 else data
    chances = az.loo_pit(data)["x"]
    assert stats.kstest(np.ravel(chances), "uniform").pvalue > 0.01
    fits = (
        vg.fit(x, 1, prior=textbook_prior(columns, mean_precision=b, mean=-5)) for b in (1e-3, 30)
    )
    weak, firm = (
        az.psense(vg.to_arviz(fit, x), var_names=["mean", "precision"])["mean"].max()
        for fit in fits
    )
    assert weak < 0.05 < firm


def test_the_prior_predictive_is_the_textbooks():
    fit = vg.fit(RAW_FAITHFUL[:9], prior=textbook_prior(2, [1, 3], dof=6, mean=[5, 0]))
    x = flat(vg.to_arviz(fit, RAW_FAITHFUL[:9], 2000), "x", "prior_predictive")
    assert stats.kstest(x[:, 0, 0], stats.t(5, 5, (2 / 5) ** 0.5).cdf).pvalue > 1e-3


def test_a_row_with_no_values_leaves_the_loo_of_the_others():
    holed = np.insert(RAW_FAITHFUL, 5, np.nan, axis=0)
    data = [vg.to_arviz(vg.fit(x, 2), x) for x in (RAW_FAITHFUL, holed)]
    assert 5 not in data[1].log_likelihood["observation"]
    whole, gappy = map(elpd, data)
    assert gappy == pytest.approx(whole, abs=1)


def test_many_rows_are_thinned_unless_asked_for(monkeypatch):
    monkeypatch.setattr("vgmm_numpyro.diagnostics.datasets.MOST_CELLS", 3000)
    x = blobs()[0]
    fit = vg.fit(x)
    with pytest.warns(UserWarning, match="100 of the 600 rows"):
        data = vg.to_arviz(fit, x, draws=10)
    assert_array_equal(data.observed_data["x"], x[data.log_likelihood["observation"].to_numpy()])
    assert vg.to_arviz(fit, x, draws=10, max_rows=600).log_likelihood["x"].shape == (1, 10, 600)


def test_refusals(monkeypatch):
    x = blobs()[0]
    fit = vg.fit(x, 3)
    with pytest.raises(ValueError, match="uncertainty must be one of"):
        vg.to_arviz(fit, x, uncertainty="exact")
    with pytest.raises(ValueError, match="count 300 rows, but the fit saw 600"):
        vg.nuts(fit, x[::2])
    with pytest.raises(ValueError, match="not what was fitted"):
        vg.to_arviz(fit, 2 * x)
    monkeypatch.setitem(sys.modules, "arviz", None)
    with pytest.raises(ModuleNotFoundError, match=r"pip install .*\[arviz\]"):
        vg.nuts(fit, x)


@pytest.mark.parametrize("covariance", ["full", "diagonal"])
@pytest.mark.slow
def test_covariance_intervals_allow_for_a_learned_prior(covariance):
    """Alike components learn a prior so firm that, taken as known, it would pin them down."""
    hits = []
    for seed in range(40):
        x = blobs(seed, rows=100, columns=5)[0]
        draws = flat(
            vg.to_arviz(vg.fit(x, 3, covariance=covariance), x, 400, max_rows=1), "covariance"
        )
        low, high = np.quantile(draws.diagonal(0, 2, 3), [0.05, 0.95], axis=0)
        hits.append((low < 1) & (high > 1))
    assert 0.85 < np.mean(hits) < 0.97
