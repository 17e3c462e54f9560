"""Student-t components, against SciPy, quadrature and NUTS."""

import json
from dataclasses import replace

import jax
import numpy as np
import pytest
from cases import ROOT, blobs, heavy_clusters, textbook_prior, with_gaps
from numpy.testing import assert_allclose
from numpyro.infer import TraceEnum_ELBO
from numpyro.infer.util import log_density
from scipy import integrate, optimize, stats
from sklearn.metrics import adjusted_rand_score

import vgmm_numpyro as vg
from vgmm_numpyro.estimators import VariationalMixture
from vgmm_numpyro.frontends.cli.main import main

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("seed", range(4))
def test_three_heavy_clusters_take_three_components(seed):
    x, labels = heavy_clusters(seed)
    fit = vg.fit(x, tails="student", seed=seed)
    assert fit.n_components == fit.n_clusters == 3
    assert 2.6 < fit.tail_dof.min() <= fit.tail_dof.max() < 6.2
    assert adjusted_rand_score(labels, fit.predict(x)) > 0.95
    assert "tail dof" in str(fit)


@pytest.mark.parametrize("seed", range(3))
def test_auto_follows_the_data(seed):
    light, heavy = (vg.fit(x[0], tails="auto") for x in (blobs(seed), heavy_clusters(seed, 300)))
    assert (light.prior.tails, heavy.prior.tails) == ("gaussian", "student")
    assert np.isinf(light.tail_dof).all()
    assert light.tail_dof.shape == heavy.tail_dof.shape == (3,)


def test_one_component_is_near_scipys_maximum_likelihood():
    x = stats.t(3, 50, 7).rvs(20_000, random_state=0)
    dof, location, scale = stats.t.fit(x)
    fit = vg.fit(x, 1, tails="student", tol=1e-10)
    found = fit.tail_dof[0], fit.means[0, 0], fit.covariances[0, 0, 0] ** 0.5
    assert_allclose(
        found, [dof, location, scale], rtol=5e-3
    )  # A fifth of the standard error of dof.
    assert_allclose(fit.log_prob(x[:9]), stats.t(dof, location, scale).logpdf(x[:9]), atol=5e-3)


def test_the_bound_lies_just_below_the_evidence():
    x, prior = np.array([-0.3, 0.4, 1.1, 6.0]), textbook_prior(1, tails="student", tail_dof=3)

    def joint(mean, precision):
        density = stats.t.pdf(x[:, None, None], 3, mean, precision**-0.5).prod(0)
        return (
            density
            * stats.gamma.pdf(precision, 1, scale=2)
            * stats.norm.pdf(mean, 0, precision**-0.5)
        )

    means, logs = np.linspace(-25, 25, 1001), np.linspace(-12, 5, 401)
    heights = joint(means[:, None], np.exp(logs)) * np.exp(logs)
    evidence = np.log(integrate.simpson(integrate.simpson(heights, x=logs), x=means))
    assert evidence - 1 < vg.fit(x, 1, prior=prior, tol=1e-12).elbo < evidence


@pytest.mark.parametrize("covariance", ["full", "diagonal"])
def test_many_degrees_of_freedom_give_the_gaussian_fit(covariance):
    x, labels = blobs(rows=30)
    x, start = with_gaps(x, 0.1), np.eye(3)[labels]
    settings = {"covariance": covariance, "init": start, "tol": 0, "max_iter": 20}
    light = vg.fit(x, prior=textbook_prior(), **settings)
    heavy = vg.fit(x, prior=textbook_prior(tails="student", tail_dof=1e7), **settings)
    assert heavy.elbo == pytest.approx(light.elbo, abs=1e-3)
    assert_allclose(heavy.covariances, light.covariances, atol=1e-4)


def test_each_learned_dof_maximises_the_stated_objective():
    x = heavy_clusters(rows=150)[0]
    fit = vg.fit(x, 3, tails="student", tol=1e-13)

    def loss(log_dof):
        dof = np.append(np.exp(log_dof), fit.tail_dof[1:])
        other = vg.fit(x, prior=replace(fit.prior, tail_dof=dof), init=fit, tol=1e-13)
        return -other.elbo - stats.gamma(2, scale=10).logpdf(dof[0]) - log_dof

    best = optimize.minimize_scalar(loss, bounds=(0, 4), options={"xatol": 1e-4}).x
    assert np.exp(best) == pytest.approx(fit.tail_dof[0], rel=2e-3)


def test_the_marginal_model_has_scipys_density():
    x = with_gaps(heavy_clusters(rows=4, columns=3)[0], 0.15, seed=3)
    fit = vg.fit(x, 2, prior=textbook_prior(3, tails="student", tail_dof=[3, 8]))
    sites = {"weights": fit.weights, "mean": fit.means, "precision": np.linalg.inv(fit.covariances)}
    with jax.enable_x64(True):
        trace = jax.jit(
            lambda: log_density(vg.marginal_model, (x, fit.prior), {}, sites)[1]["x"][
                "fn"
            ].log_prob(x)
        )
        found = np.asarray(trace())
    for row, density in zip(x, found, strict=True):
        seen, parts = ~np.isnan(row), zip(fit.means, fit.covariances, fit.tail_dof, strict=True)
        each = [
            stats.multivariate_t(m[seen], c[seen][:, seen], d).pdf(row[seen]) for m, c, d in parts
        ]
        assert density == pytest.approx(np.log(fit.weights @ each), abs=1e-9)


def test_every_draw_of_the_stock_elbo_is_the_closed_form():
    x = heavy_clusters(rows=40)[0] * [10, 0.1]
    fit = vg.fit(x, 3, tails="student")
    fit = vg.fit(x, prior=fit.prior, init=fit, tol=0, max_iter=300)
    loss = TraceEnum_ELBO(max_plate_nesting=1).loss
    with jax.enable_x64(True):
        draw = jax.jit(
            lambda key: -loss(key, vg.guide_params(fit), vg.model, vg.guide, x, fit.prior)
        )
        assert_allclose([draw(jax.random.key(seed)) for seed in range(3)], fit.elbo, atol=1e-6)


@pytest.mark.parametrize(("method", "batch_size"), [("svi", None), ("natural", 60)])
def test_other_methods_reach_the_closed_form(method, batch_size):
    x = heavy_clusters(rows=60)[0]
    best = vg.fit(x, 3, tails="student")
    start = 0.7 * best.responsibilities(x)[:, ::-1] + 0.1
    fit = vg.fit(x, tails="student", init=start, method=method, batch_size=batch_size)
    assert fit.elbo_trace[0] < best.elbo - 20
    assert fit.elbo == pytest.approx(best.elbo, abs=0.1)


def test_corrected_spreads_and_simulated_rows_match_nuts():
    x = heavy_clusters(1, rows=250, apart=4)[0][:500]
    fit = vg.fit(x, 2, prior=vg.Prior(dof=4, scale=0.25), tails="student")
    exact, ours = vg.nuts(fit, x, draws=1500, chains=1), vg.to_arviz(fit, x, draws=3000)
    for name in ("weights", "mean", "covariance"):
        spreads = (each.posterior[name].std("draw") for each in (ours, exact))
        assert_allclose(*spreads, rtol=0.15)
    simulated = ours.posterior_predictive["x"].values[0, :, 0, 1]
    assert stats.ks_2samp(simulated, fit.sample(20_000)[:, 1]).pvalue > 1e-3
    pointwise = np.log(np.exp(exact.log_likelihood["x"].values[0]).mean(0))
    assert np.abs(pointwise - fit.log_prob(x)).mean() < 0.02


def test_many_rows_many_columns_float32_and_a_stream():
    x, labels = heavy_clusters(rows=4000, columns=30)
    settings = {"tails": "student", "init": np.eye(3)[labels]}
    whole, single = (vg.fit(x, dtype=dtype, **settings) for dtype in ("float64", "float32"))
    assert_allclose(whole.tail_dof, 4, rtol=0.1)
    assert single.elbo == pytest.approx(whole.elbo, rel=1e-5)
    x = np.random.default_rng(0).permutation(heavy_clusters()[0])
    stream = vg.fit(x[:1000], tails="student").update(x[1000:2000]).update(x[2000:])
    assert stream.n_components == 3
    assert_allclose(stream.tail_dof, 4.4, atol=1.8)


def test_a_gaussian_fit_starts_it_and_back():
    x = heavy_clusters(rows=200)[0]
    light, heavy = vg.fit(x, 3), vg.fit(x, 3, tails="student")
    assert vg.fit(x, init=light, tails="student").elbo == pytest.approx(heavy.elbo, abs=0.1)
    assert vg.fit(x, init=heavy, prior=light.prior).elbo == pytest.approx(light.elbo, abs=0.1)
    assert vg.fit(x, prior=heavy.prior).elbo == pytest.approx(heavy.elbo, abs=0.1)
    assert vg.fit(x, prior=heavy.prior, tails="gaussian").prior.tail_dof is None


def test_the_estimator_and_the_command(tmp_path, capsys):
    x = heavy_clusters(rows=150)[0]
    expected = vg.fit(x, tails="student").tail_dof
    assert_allclose(VariationalMixture(tails="student").fit(x).tail_dof_, expected)
    np.savetxt(tmp_path / "x.csv", x, delimiter=",", header="a,b", comments="")
    assert main(["fit", str(tmp_path / "x.csv"), "--tails=auto", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["tails"] == "student"
    assert_allclose(report["tail_dof"], expected)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"tails": "t"}, "tails must be one of"),
        ({"prior": vg.Prior(tail_dof=4)}, "tail_dof has no place"),
        ({"prior": vg.Prior(tail_dof=0, tails="student")}, "tail_dof must be positive"),
        ({"prior": vg.Prior(tail_dof=[3, 4], tails="student"), "components": 3}, "3 components"),
    ],
)
def test_refusals(settings, cause):
    with pytest.raises(vg.InputError, match=cause):
        vg.fit(blobs()[0], **settings)


def test_inference_names_no_kind_of_component():
    for path in (ROOT / "vgmm_numpyro" / "inference").rglob("*.py"):
        text = path.read_text().lower()
        assert not any(word in text for word in ("student", "gauss", "parts.components")), path
