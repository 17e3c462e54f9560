"""Low-rank components, against dense Gaussians, and what wide tables get by default."""

import tracemalloc
from dataclasses import replace

import jax
import numpy as np
import pytest
from cases import same_partition, with_gaps
from numpy.testing import assert_allclose
from numpyro.infer import Predictive, TraceEnum_ELBO
from numpyro.infer.util import log_likelihood
from scipy import special, stats
from sklearn.decomposition import FactorAnalysis
from sklearn.metrics import adjusted_rand_score

import vgmm_numpyro as vg
from vgmm_numpyro.distributions.factor_normal import FactorNormal
from vgmm_numpyro.inference.optimise.problem import Problem
from vgmm_numpyro.support.principal import principal_axes


def analysers(rows, columns, ranks, apart=1.0, seed=0):
    """Rows, labels, and each cluster's mean and covariance."""
    rng, labels = np.random.default_rng(seed), np.arange(rows) % len(ranks)
    widths = rng.uniform(0.5, 1.5, columns)
    x, truth = widths * rng.normal(size=(rows, columns)), []
    for k, rank in enumerate(ranks):
        mean, loadings = apart * rng.normal(size=columns), rng.normal(size=(rank, columns))
        x[labels == k] += mean + rng.normal(size=((labels == k).sum(), rank)) @ loadings
        truth.append((mean, loadings, widths))
    return x, labels, truth


@pytest.fixture(scope="module")
def small():
    x = analysers(240, 8, [1, 2], apart=2)[0] * np.logspace(-2, 3, 8) + 50
    return x, vg.fit(x, 2, covariance="low_rank", prior=vg.Prior(max_rank=3), tol=1e-10)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("apart", [0, 1])
def test_the_default_finds_the_clusters_and_their_ranks(seed, apart):
    x, labels, _ = analysers(240, 200, [1, 2, 4], apart, seed)
    fit = vg.fit(x, seed=seed)
    assert fit.prior.covariance == "low_rank"
    # Where the clusters' planes cross, a row whose factors are near 0 could be in any.
    assert adjusted_rand_score(labels, fit.clusters(x)) > (0.95 if apart == 0 else 0.999)
    assert fit.ranks[fit.predict(x[:3])].tolist() == [1, 2, 4]


@pytest.mark.parametrize(("rows", "columns", "clusters"), [(100, 500, 2), (40, 1000, 3)])
def test_a_factor_does_not_stand_in_for_clusters(rows, columns, clusters):
    x, labels, _ = analysers(rows, columns, [0] * clusters)
    fit = vg.fit(x)
    assert fit.prior.covariance == "diagonal"
    assert same_partition(fit.clusters(x), labels)


def test_clusters_do_not_stand_in_for_factors():
    fit = vg.fit(analysers(100, 300, [3])[0])
    assert fit.ranks.tolist() == [3]


def test_one_component_agrees_with_maximum_likelihood():
    x = analysers(20_000, 12, [2])[0]
    fit, peer = vg.fit(x, 1, covariance="low_rank", tol=1e-10), FactorAnalysis(2, tol=1e-6).fit(x)
    assert fit.ranks.tolist() == [2]
    assert_allclose(fit.covariances[0], peer.get_covariance(), atol=0.02)
    assert_allclose(fit.variances, fit.covariances.diagonal(0, 1, 2))
    assert_allclose(fit.variances[0] - (fit.loadings[0] ** 2).sum(-1), peer.noise_variance_, 0.01)


def test_predictions_are_those_of_dense_gaussians(small):
    x, fit = small
    law, holed = fit.marginal(range(8)), with_gaps(x[:20], 0.3)
    filled, deviations = fit.impute(holed, return_std=True)
    for n, row in enumerate(holed):
        seen, gap = ~np.isnan(row), np.isnan(row)
        logits, means, variances = [], [], []
        for weight, mean, c in zip(law.weights, law.means, law.covariances, strict=True):
            widths, slopes = (
                np.sqrt(c.diagonal()[seen]),
                np.linalg.solve(c[seen][:, seen], c[seen]).T,
            )
            normal = stats.multivariate_normal(cov=c[seen][:, seen] / np.outer(widths, widths))
            logits.append(
                np.log(weight / widths.prod()) + normal.logpdf((row - mean)[seen] / widths)
            )
            means.append(mean + slopes @ (row - mean)[seen])
            variances.append((c - slopes @ c[seen]).diagonal())
        shares = special.softmax(logits)
        mean = shares @ means
        variance = shares @ (variances + (means - mean) ** 2)
        assert fit.log_prob(holed)[n] == pytest.approx(special.logsumexp(logits), abs=1e-7)
        assert_allclose(filled[n], mean, rtol=1e-8)
        assert_allclose(deviations[n, gap], np.sqrt(variance[gap]), rtol=1e-7)
        if gap.any():
            given = fit.condition(dict(zip(np.flatnonzero(seen), row[seen], strict=True)))
            assert_allclose(given.covariance.diagonal(), variance[gap], rtol=1e-7)
    widths = np.sqrt(law.covariance.diagonal())
    drawn = np.cov(fit.sample(40_000).T)
    assert_allclose(*(c / np.outer(widths, widths) for c in (drawn, law.covariance)), atol=0.03)


@pytest.mark.parametrize("factor", ["noise", "mean", "loadings", "lean", "spread", "factors"])
def test_the_cross_check_tests_each_factor_of_the_guide(small, factor, monkeypatch):
    """The first five are changed as they are updated, so that the fit is a fixed point."""
    x, fit = small
    assert vg.cross_check(fit, x)
    kind = type(fit.posterior.components)
    updated, factors = kind.updated, FactorNormal.factors

    def wrong_update(*arguments):
        q = updated(*arguments)
        return {
            "noise": replace(q, dof=q.dof + 1),
            "mean": replace(q, mean_precision=q.mean_precision * 1.02),
            "loadings": replace(q, slopes=replace(q.slopes, mean=q.slopes.mean * 1.001)),
            "lean": replace(q, slopes=replace(q.slopes, lean=q.slopes.lean + 0.01)),
            "spread": replace(q, slopes=replace(q.slopes, precision=q.slopes.precision * 1.02)),
        }.get(factor, q)

    def wrong_factors(*arguments):
        own = factors(*arguments)
        return own._replace(root=own.root * 1.01) if factor == "factors" else own

    monkeypatch.setattr(kind, "updated", wrong_update)
    monkeypatch.setattr(FactorNormal, "factors", wrong_factors)
    wrong = vg.fit(x, prior=fit.prior, init=fit, tol=0, max_iter=5)
    assert "NumPyro's draws and the closed form differ" in str(vg.cross_check(wrong, x))


@pytest.mark.parametrize("gaps", [0, 0.1])
def test_the_score_never_falls(gaps, monkeypatch):
    x, scores, step = with_gaps(analysers(150, 20, [1, 3], 0.3)[0], gaps), [], Problem.step

    def recorded(*arguments):
        scores.append((state := step(*arguments)).score)
        return state

    monkeypatch.setattr(Problem, "step", recorded)
    start = np.random.default_rng(0).dirichlet([0.3] * 3, 150)
    vg.fit(x, covariance="low_rank", init=start, tol=0, max_iter=60)
    assert np.diff(scores).min() > -1e-6
    assert scores[-1] > scores[0] + 100


def test_the_marginal_model_is_a_mixture_of_dense_gaussians(small):
    _, fit = small
    prior = replace(fit.prior, resolution=np.zeros(8), mean=np.zeros(8), scale=0.1, dof=10.0)
    with jax.enable_x64(True):
        draws = Predictive(vg.marginal_model, num_samples=1)(jax.random.key(0), None, prior, rows=6)
        x = np.array(draws.pop("x")[0])
        found = log_likelihood(vg.marginal_model, draws, x, prior)["x"][0]
        draw = {name: np.array(each[0]) for name, each in draws.items()}
    each = zip(draw["mean"], draw["loadings"], draw["noise_precision"], strict=True)
    logs = [stats.multivariate_normal(m, w @ w.T + np.diag(1 / t)).logpdf(x) for m, w, t in each]
    assert_allclose(found, special.logsumexp(logs, 0, b=draw["weights"][:, None]), rtol=1e-9)


def test_intervals_for_the_means_allow_for_the_factors():
    x, labels, _ = analysers(400, 10, [2, 2], apart=6)
    fit = vg.fit(x, 2, covariance="low_rank")
    draws = vg.to_arviz(fit, x, draws=1000).posterior
    assert draws["loadings"].dims[2:] == ("component", "feature", "factor")
    for k, own in zip(fit.predict(x[:2]), (x[labels == 0], x[labels == 1]), strict=True):
        spread = draws["mean"].std(["chain", "draw"])[k]
        assert_allclose(spread, stats.sem(own), rtol=0.12)
        spread = draws["variance"].std(["chain", "draw"])[k]
        assert_allclose(spread, own.var(0) * (2 / 200) ** 0.5, rtol=0.3)


def test_an_update_finds_a_late_cluster():
    x, labels, _ = analysers(900, 40, [2, 2, 2], apart=2)
    fit = vg.fit(x[labels < 2][:300], covariance="low_rank")
    fit = fit.update(np.concatenate([x[labels < 2][300:], x[labels == 2]]))
    assert same_partition(fit.clusters(x), labels)
    assert fit.elbo == pytest.approx(vg.fit(x, covariance="low_rank").elbo, abs=0.5 * len(x))


@pytest.mark.parametrize("covariance", ["low_rank", "diagonal", "spherical"])
def test_no_matrix_of_all_the_columns_is_made(covariance, tmp_path):
    x = analysers(30, 3000, [1, 1])[0]
    vg.to_arviz(vg.fit(x[:, :2], 1), x[:, :2], draws=2)  # Imports do not count.
    tracemalloc.start()
    try:
        fit = vg.fit(x, init=np.eye(2)[np.arange(30) % 2], covariance=covariance)
        fit.save(tmp_path / "fit")
        fit = vg.load(tmp_path / "fit")
        results = (
            fit.clusters(x),
            fit.sample(3),
            fit.variances,
            str(fit),
            str(fit.condition({0: 1})),
        )
        vg.to_arviz(fit, x, draws=2, max_rows=2, uncertainty="mean_field")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(set(results[0])) == 2
    assert peak < 8 * 3000**2


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"tails": "student"}, "no closed form together"),
        ({"errors": np.ones((240, 8))}, "no closed form together"),
        ({"groups": np.arange(240) % 3, "vary": "means"}, "with low rank, vary"),
        ({"prior": vg.Prior(max_rank=0)}, "max_rank"),
        ({"prior": vg.Prior(factor_precision=-1)}, "must be positive"),
    ],
)
def test_refusals(small, settings, cause):
    with pytest.raises(vg.InputError, match=cause):
        vg.fit(small[0], covariance="low_rank", **settings)


@pytest.mark.parametrize("shape", [(20, 50), (50, 20), (400, 300)])
def test_principal_axes_are_the_singular_vectors(shape):
    rng = np.random.default_rng(0)
    rooted = rng.normal(size=shape) + (rng.normal(size=(shape[0], 3)) * [9, 5, 2]) @ rng.normal(
        size=(3, shape[1])
    )
    (values, axes), (left, singular, _) = principal_axes(rooted, 3), np.linalg.svd(rooted)
    assert_allclose(values, singular[:3] ** 2, rtol=1e-8)
    assert_allclose(np.abs(axes @ left[:, :3]), np.eye(3), atol=1e-5)


@pytest.mark.usefixtures("optimised")
def test_svi_stays_at_the_optimum_beside_factors_that_are_off(small):
    x, fit = small
    found = vg.fit(x, prior=fit.prior, init=fit, method="svi", tol=0, max_iter=1500)
    assert found.elbo == pytest.approx(fit.elbo, abs=1)


def test_a_far_fill_value_disturbs_no_cluster():
    x, labels, _ = analysers(90, 80, [0, 0, 0])
    x[0] = 1e20
    assert same_partition(vg.fit(x).clusters(x[1:]), labels[1:])
    with pytest.raises(vg.InputError, match="too far for low rank"):
        vg.fit(x, covariance="low_rank")


def test_columns_that_a_component_never_saw_get_honest_intervals():
    x, labels, _ = analysers(180, 80, [1, 2, 3])
    holed = np.where((labels == 2)[:, None] & (np.arange(80) < 20), np.nan, x)
    filled, deviations = vg.fit(holed, 3, covariance="low_rank").impute(holed, return_std=True)
    errors = (filled - x)[np.isnan(holed)] / deviations[np.isnan(holed)]
    assert np.mean(np.abs(errors) < stats.norm.ppf(0.95)) == pytest.approx(0.9, abs=0.08)


def test_the_printed_fit_says_when_a_rank_is_at_its_limit(small):
    x, fit = small
    assert "max_rank" not in str(fit)
    fewer = {"covariance": "low_rank", "prior": vg.Prior(max_rank=1)}
    assert "raise Prior.max_rank" in str(vg.fit(x, 2, **fewer))
    with pytest.raises(vg.InputError, match="same max_rank"):
        vg.fit(x, init=fit, **fewer)


@pytest.mark.parametrize("covariance", ["diagonal", "tied_spherical"])
@pytest.mark.parametrize("more", [{}, {"tails": "student"}, {"groups": np.arange(30) % 3}])
def test_numpyros_elbo_forms_no_matrix_of_all_the_columns(covariance, more):
    x = with_gaps(analysers(30, 71, [1, 1])[0], 0.1)
    fit = vg.fit(x, init=np.eye(2)[np.arange(30) % 2], covariance=covariance, **more)
    rows = {"x": x, "prior": fit.prior, "groups": more.get("groups")}

    def loss(params):
        elbo = TraceEnum_ELBO(max_plate_nesting=1)
        return elbo.loss(jax.random.key(0), params, vg.model, vg.guide, **rows)

    program = str(jax.make_jaxpr(loss)(vg.guide_params(fit)))
    assert ",71]" in program
    assert "71,71" not in program


def test_a_wide_diagonal_fit_passes_the_cross_check():
    x = np.random.default_rng(0).normal(size=(120, 3000)) + 3 * (np.arange(120) % 2)[:, None]
    x = with_gaps(x, 0.001)
    fit = vg.fit(x, init=np.eye(2)[np.arange(120) % 2], covariance="diagonal")
    assert vg.cross_check(fit, x).passed
