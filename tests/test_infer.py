"""`vg.infer` on users' models. The examples check four extensions against their simulated truth."""

from dataclasses import replace

import arviz as az
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from cases import blobs, random_problem, random_spd, textbook_prior
from numpy.testing import assert_allclose, assert_array_equal
from numpyro.infer.autoguide import AutoNormal
from scipy import stats

import vgmm_numpyro as vg
from vgmm_numpyro import blocks
from vgmm_numpyro.diagnostics.infer import Inference
from vgmm_numpyro.ppl.general.charts import chart_of
from vgmm_numpyro.ppl.general.runs import Run

OVERLAPPING = np.random.default_rng(0).normal(size=400) + 2.5 * (np.arange(400) % 3 == 0)


@pytest.fixture(scope="module")
def conjugate():
    """One component under a given prior, whose posterior the fit has exactly, in harsh units."""
    x, prior, _ = random_problem(0, 30, 2, 1)
    units, offset = np.array([1e6, 1e-6]), np.array([1.7e12, 0])
    prior = replace(prior, mean=prior.mean * units + offset)
    prior = replace(prior, scale=prior.scale / np.outer(units, units))
    x = x * units + offset
    fit = vg.fit(x, prior=prior)
    return x, fit, Inference(vg.model, (x, fit.prior), {}, fit, None, 0)


@pytest.mark.parametrize("method", ["nuts", "svi"])
def test_draws_follow_the_exact_posterior_in_any_units(conjugate, method):
    x, fit, inference = conjugate
    run = inference.nuts(1000, 4) if method == "nuts" else inference.svi(None, 4000)
    result, exact = inference.result(run), fit.posterior.components
    wishart = stats.wishart(exact.dof[0], exact.scale[0])
    spread = np.sqrt(np.diag(exact.inverse_scale[0]) / exact.mean_precision / (exact.dof - 3))
    moments = {"mean": (fit.means, spread), "precision": (wishart.mean(), wishart.var() ** 0.5)}
    for name, (mean, deviation) in moments.items():
        assert np.abs((result.posterior[name].mean(0) - mean) / deviation).max() < 0.1
        assert_allclose(result.posterior[name].std(0)[0], deviation, rtol=0.1)
    assert result.method == method
    assert_allclose(result.log_prob(x[:7], fit.prior), fit.log_prob(x[:7]), atol=0.05)
    if method == "svi":  # Here the fit's bound is the evidence.
        assert np.mean(run.elbos[-500:]) == pytest.approx(fit.elbo - 0.1, abs=0.15)


@pytest.mark.parametrize("name", ["wishart", "normal", "dirichlet"])
def test_a_charts_volume_is_its_jacobian(name):
    matrix = random_spd(rng := np.random.default_rng(0), 3)
    prior, size, entries = {
        "wishart": (lambda: dist.Wishart(5.0, matrix), 6, np.tril_indices(3)),
        "normal": (lambda: dist.MultivariateNormal(1.0, matrix), 3, slice(None)),
        "dirichlet": (lambda: dist.Dirichlet(np.arange(1.0, 5)), 3, slice(3)),
    }[name]

    @jax.jit
    def both(point):
        chart = chart_of(prior())
        jacobian = jax.jacobian(lambda p: chart.value(p)[0][entries])(point)
        value, log_volume = chart.value(point)
        return log_volume, jnp.linalg.slogdet(jacobian)[1], chart.point(value)

    point = rng.normal(size=size)
    with jax.enable_x64(True):
        log_volume, expected, back = jax.device_get(both(point))
    assert log_volume == pytest.approx(expected)
    assert_allclose(back, point)


def test_a_centred_funnel_agrees_with_quadrature():
    """The eight schools of Rubin (1981), written in the form that makes stock NUTS diverge."""
    y, error = np.array([28.0, 8, -3, 7, -1, 1, 18, 12]), np.array([15, 10, 16, 11, 9, 11, 10, 18])

    def model():
        mu = numpyro.sample("mu", dist.Normal(0, 5))
        tau = numpyro.sample("tau", dist.HalfNormal(5))
        with numpyro.plate("schools", 8):
            numpyro.sample(
                "y", dist.Normal(numpyro.sample("theta", dist.Normal(mu, tau)), error), obs=y
            )

    result = vg.infer(model, start=vg.fit(y, 1), draws=4000)
    tau = np.linspace(0, 30, 601)[1:] - 0.025
    marginals = (stats.multivariate_normal(0 * y, 25 + np.diag(error**2 + t**2)) for t in tau)
    chances = np.array([each.pdf(y) for each in marginals]) * stats.halfnorm(0, 5).pdf(tau)
    for edge in (0.3, 1, 3, 7):
        expected = chances[tau < edge].sum() / chances.sum()
        assert np.mean(result.sites["tau"] < edge) == pytest.approx(expected, abs=0.03)


def test_only_marked_sites_are_relabelled():
    x = blobs(rows=30)[0]
    fit = vg.fit(x, prior=textbook_prior(2, [1, 1, 1], mean_precision=0.01))

    def model(x):
        marked, unmarked = (numpyro.sample(n, dist.Normal().expand([3]).to_event()) for n in "ab")
        blocks.likelihood(x, marked + unmarked, blocks.components(fit.prior), fit.prior)

    inference = Inference(model, [x], {}, fit, {"a": ["component"]}, 0)
    one = inference.target.first_values | {"a": np.arange(3.0), "b": -np.arange(3.0)}
    orders = np.array([[2, 0, 1], [0, 1, 2], [1, 0, 2], [0, 1, 2]])
    values = {name: array[orders] for name, array in one.items()}
    result = inference.result(Run("svi", values, 1, {"log_ratio": np.zeros(4)}, 0, 0))
    for name in ("a", "mean", "precision"):
        assert_array_equal(result.posterior[name], [one[name]] * 4)
    assert_array_equal(result.posterior["b"], values["b"])
    assert_allclose(result.posterior["covariance"], [np.linalg.inv(one["precision"])] * 4)
    assert_array_equal(result.predict_proba(x).argmax(1), fit.predict(x))
    [fault] = result.faults
    assert "switched in 50.0%" in fault
    assert "but not b;" in fault


@pytest.mark.slow
def test_it_says_when_labels_switch():
    x = np.array([-1.2, -1.0, -0.7, -0.9, 0.8, 1.0, 1.3])
    fit = vg.fit(x, prior=textbook_prior(1, [5, 5], scale=2))
    with pytest.warns(vg.ConvergenceWarning) as caught:
        result = vg.infer(vg.marginal_model, x, fit.prior, start=fit, draws=400)
    assert "labels switched" in str(caught[0].message)
    raw, mended = (
        np.diff(each["mean"][..., 0]) * np.diff(fit.means[:, 0])
        for each in (result.sites, result.posterior)
    )
    assert np.mean(raw > 0) == pytest.approx(0.5, abs=0.15)  # The posterior is symmetric.
    assert np.mean(mended > 0) > 0.8


@pytest.mark.slow
def test_a_mean_field_guide_is_called_too_narrow():
    fit = vg.fit(OVERLAPPING, 2)
    with pytest.warns(vg.ConvergenceWarning, match="Pareto k"):
        result = vg.infer(vg.model, OVERLAPPING, fit.prior, start=fit, guide=AutoNormal, draws=4000)
    honest = vg.to_arviz(fit, OVERLAPPING).posterior["weights"].std("draw").values
    assert result.posterior["weights"].std(0)[0] < 0.8 * honest[0, 0]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:the guide's Pareto k")
def test_a_guide_of_the_users_may_have_plates_and_leave_sites_out():
    x = blobs(rows=100)[0]
    fit = vg.fit(x, 3)

    def model(x):
        prior = blocks.hyperprior(fit)
        with numpyro.plate("k", 3):
            logits = numpyro.sample("logits", dist.Normal(0, 2))
        blocks.likelihood(x, logits, blocks.components(prior), prior)

    def guide(x):
        loc = numpyro.param("loc", np.arange(3.0))
        with numpyro.plate("k", 3):
            numpyro.sample("logits", dist.Normal(loc, 0.1))
        blocks.guide_assignments(x, loc, blocks.guide_components(fit), fit.prior)

    draws = vg.infer(model, x, start=fit, guide=guide).posterior
    assert np.ptp(draws["logits"].mean(0)) < 0.1
    assert_allclose(draws["mean"].mean(0), fit.means, atol=0.03)
    assert_allclose(np.exp(draws["prior_log_width"]).mean(0), 1, atol=0.15)
    assert 0.02 < draws["prior_log_width"].std(0).max() < 0.3


def test_the_export_is_whole_and_its_likelihood_is_scipys(conjugate):
    x, fit, inference = conjugate
    data = inference.result(inference.nuts(100, 2)).to_arviz(max_rows=20)
    rows, first = data.observed_data["observation"].values, data.posterior.isel(chain=1, draw=3)
    mean, covariance = first["mean"].values[0], first["covariance"].values[0]
    widths = np.sqrt(np.diag(covariance))
    scaled = stats.multivariate_normal(cov=covariance / np.outer(widths, widths))
    expected = scaled.logpdf((x[rows] - mean) / widths) - np.log(widths).sum()
    assert_allclose(data.log_likelihood["x"][1, 3], expected, atol=1e-6)
    assert_array_equal(data.observed_data["x"], x[rows])
    assert data.posterior_predictive["x"].shape == (2, 100, 20, 2)
    assert data.prior_predictive["x"].dims == ("chain", "draw", "observation", "feature")
    assert set(data.log_prior) == {"weights", "mean", "precision"}
    assert_allclose(
        data.prior["precision"].mean(["chain", "draw"])[0].values.diagonal(),
        (fit.prior.dof * fit.prior.scale).diagonal(),
        rtol=0.25,
    )
    assert_allclose(
        data.posterior_predictive["x"].std(["chain", "draw", "observation"]), x.std(0), rtol=0.3
    )
    assert az.loo(data).p > 0


def test_rows_are_scored_alike_in_any_number_and_exported_as_the_fits_are():
    x, weight = pd.DataFrame(blobs(rows=20)[0], columns=["a", "b"]), np.arange(60) % 3
    fit = vg.fit(x, prior=textbook_prior(2, [1, 1, 1], mean_precision=0.01), sample_weight=weight)

    def model(x, weight=None):
        mean, precision = blocks.components(fit.prior)
        numpyro.factor("shrink", -(mean[:, 0] ** 2))
        with_outliers = (
            jnp.vstack([mean, np.zeros(2)]),
            jnp.vstack([precision, np.eye(2)[None] / 99]),
        )
        blocks.likelihood(x, np.log([33, 33, 33, 1]), with_outliers, fit.prior, weight)

    inference = Inference(model, [x, weight], {}, fit, None, 0)
    values = {name: a[None] for name, a in inference.target.first_values.items()}
    result = inference.result(Run("svi", values, 1, {"log_ratio": np.zeros(1)}, 0, 0))
    assert_allclose(result.log_prob(x[:3]), result.log_prob(x[:4])[:3])
    assert result.predict_proba(x.to_numpy() + 30)[:, 3].min() > 0.99
    data = result.to_arviz()
    assert data.posterior["mean"].dims[2:] == ("component", "feature")
    assert data.observed_data["x"].equals(
        vg.to_arviz(fit, x, 1, sample_weight=weight).observed_data["x"]
    )
    with pytest.raises(vg.InputError, match="put them in the fit's order"):
        result.log_prob(x[["b", "a"]])
    with pytest.raises(vg.InputError, match="the prior is for rows of 2 columns"):
        result.log_prob(np.ones(2))


def test_the_export_leaves_out_what_cannot_be_simulated():
    class Unit(dist.Distribution):
        support = dist.constraints.real

        def log_prob(self, value):
            return -(value**2) / 2

    def model():
        mu = numpyro.sample("mu", dist.ImproperUniform(dist.constraints.real, (), ()))
        numpyro.sample("x", Unit(), obs=OVERLAPPING - mu)

    inference = Inference(model, [], {}, vg.fit(OVERLAPPING, 1), None, 0)
    run = Run("svi", {"mu": np.array([1.0, 2.0])}, 1, {"log_ratio": np.zeros(2)}, 0, 0)
    data = inference.result(run).to_arviz()
    assert_allclose(data.log_likelihood["x"][0, 1], -((OVERLAPPING - 2) ** 2) / 2)
    assert not any(hasattr(data, name) for name in ("prior", "posterior_predictive"))


def discrete(x):
    numpyro.sample("x", dist.Normal(numpyro.sample("z", dist.Bernoulli(0.5))), obs=x)


def plain(x):
    numpyro.sample(
        "x", dist.Normal(numpyro.sample("mu", dist.Normal().expand([2]).to_event())[0]), obs=x
    )


@pytest.mark.parametrize(
    ("model", "settings", "cause"),
    [
        (discrete, {}, "'z' is discrete"),
        (lambda x: numpyro.sample("mu", dist.Normal()), {}, "observes nothing"),
        (lambda x: plain(x * jnp.nan), {}, "not finite at the start"),
        (lambda x: numpyro.param("p", 0.0), {}, "'p' has no prior"),
        (lambda x: numpyro.sample("b", dist.Normal()) * pd.Series(x), {}, "to_numpy"),
        (lambda x: vg.model(x, textbook_prior(1, [1, 1])), {}, "start has means of"),
        (plain, {"method": "laplace"}, "method must be one of"),
        (plain, {"method": "nuts", "guide": AutoNormal}, "a guide needs"),
        (plain, {"guide": AutoNormal(plain)}, "pass the class AutoNormal"),
        (plain, {"guide": "normal"}, "a guide must be"),
        (plain, {"guide": lambda x: numpyro.sample("nu", dist.Normal())}, "guide draws 'nu'"),
        (plain, {"dims": {"nu": ["component"]}}, "dims names 'nu'"),
        (plain, {"dims": {"mu": ["a", "b"]}}, "1 different names"),
        (plain, {"dims": {"mu": ["component"]}}, "its length is 2"),
        (plain, {"start": textbook_prior()}, "start must be a Fit"),
    ],
)
def test_refusals(model, settings, cause):
    with pytest.raises(vg.InputError, match=cause):
        vg.infer(model, OVERLAPPING, **{"start": vg.fit(OVERLAPPING, 1)} | settings)
