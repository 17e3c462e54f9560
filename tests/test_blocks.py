"""The blocks in plates, with a covariance for each row, under a hyperprior, and as simulators."""

import jax
import numpy as np
import numpyro
import pytest
from cases import Poisson, Sites, blobs, random_spd, textbook_prior, with_gaps
from numpy.testing import assert_allclose
from numpyro import handlers
from numpyro.infer import Predictive
from numpyro.infer.util import log_density
from scipy import special, stats

import vgmm_numpyro as vg
from vgmm_numpyro import blocks

KEY = jax.random.key(0)
X, GROUP = Sites(groups=4, apart=5, alpha=3).rows(30)


def density(model, sites=None):
    with jax.enable_x64(True):
        return float(jax.jit(lambda own: log_density(model, (), {}, own)[0])(sites or {}))


def simulated(model, count, *args, sites=None, **keywords):
    predictive = Predictive(model, sites, num_samples=count)
    return jax.device_get(jax.jit(lambda key: predictive(key, *args, **keywords))(KEY))


@pytest.mark.parametrize(("columns", "gaps"), [(2, 0.3), (6, 0)])
def test_each_row_may_have_its_own_covariance(columns, gaps):
    rng, prior = np.random.default_rng(0), textbook_prior(columns, [1, 1])
    x, means = with_gaps(rng.normal(size=(5, columns)), gaps), rng.normal(size=(2, columns))
    x[:, 0] = 1
    covariances = np.array([[random_spd(rng, columns) for _ in means] for _ in x])
    each = np.zeros((5, 2))
    for n, k in np.ndindex(each.shape):
        seen = ~np.isnan(x[n])
        normal = stats.multivariate_normal(means[k, seen], covariances[n, k][seen][:, seen])
        each[n, k] = normal.logpdf(x[n, seen]) + np.log([0.3, 0.7][k])
    parts = x, np.log([3, 7]), blocks.Components(means, np.linalg.inv(covariances)), prior
    summed = density(lambda: blocks.marginal_likelihood(*parts))
    assert summed == pytest.approx(special.logsumexp(each, axis=1).sum())
    z = np.array([0, 1, 1, 0, 1])
    assigned = density(lambda: blocks.likelihood(*parts), {"assignment": z})
    assert assigned == pytest.approx(each[np.arange(5), z].sum())


@pytest.mark.parametrize("apart", [3, 1e7])
def test_many_rows_have_scipys_density_however_far_apart(apart):
    rng, prior = np.random.default_rng(0), textbook_prior(3, [1, 1])
    means, covariances = np.array([[0.0] * 3, [apart] * 3]), [random_spd(rng, 3) for _ in "ab"]
    x = rng.normal(means.repeat(2000, 0))
    each = [
        stats.multivariate_normal(*own).logpdf(x) for own in zip(means, covariances, strict=True)
    ]
    parts = x, np.zeros(2), (means, np.linalg.inv(covariances)), prior
    found = density(lambda: blocks.marginal_likelihood(*parts))
    assert found == pytest.approx(special.logsumexp(each, axis=0, b=0.5).sum(), abs=1e-5)


@pytest.mark.parametrize("kind", [{}, {"covariance": "spherical", "process": "stick_breaking"}])
def test_a_plate_gives_each_member_its_own_mixture(kind):
    prior = textbook_prior(2, [1, 2, 3], **kind)

    def by_group():
        with numpyro.plate("groups", 4):
            log_weights, (mean, precision) = blocks.weights(prior), blocks.components(prior)
        with numpyro.plate("data", len(X)):
            own = blocks.Components(mean[GROUP], precision[GROUP])
            blocks.marginal_likelihood(X, log_weights[GROUP], own, prior)

    def one_by_one():
        for g in range(4):
            own = {name: draws[g] for name, draws in sites.items()}
            with handlers.scope(prefix=str(g)), handlers.substitute(data=own):
                vg.marginal_model(X[g == GROUP], prior)

    drawn = simulated(by_group, 1)
    sites = {name: drawn[name][0].astype(float) for name in drawn.keys() - {"x"}}
    assert sites["mean"].shape == (4, 3, 2)
    assert density(by_group, sites) == pytest.approx(density(one_by_one))


@pytest.mark.parametrize("model", [vg.model, vg.marginal_model])
def test_the_prior_predictive_is_the_textbooks(model):
    """With no rows seen, each column follows a Student-t (PRML 10.81)."""
    x = simulated(model, 2000, None, textbook_prior(2, [1, 3], dof=6, mean=[5, 0]), rows=3)["x"]
    assert x.shape == (2000, 3, 2)
    assert stats.kstest(x[:, 0, 0], stats.t(5, 5, (2 / 5) ** 0.5).cdf).pvalue > 1e-3


def test_the_posterior_predictive_follows_groups_and_labels():
    labels = np.where(X[:, 0] > 2.5, "right", "left")
    fit = vg.fit(X, groups=GROUP, labels=labels, tails="student")
    sites = {"weights": fit.group_weights, "mean": fit.means, "group_mean": fit.group_means}
    sites = {n: a[None] for n, a in (sites | {"precision": np.linalg.inv(fit.covariances)}).items()}
    asked = {"groups": np.full(2000, 2), "labels": ["right"] * 2000}
    x = simulated(vg.model, 1, None, fit.prior, sites=sites, **asked)["x"][0]
    assert_allclose(x.mean(0), fit.group(2).means[list(fit.classes).index("right")], atol=0.1)


def test_the_blocks_simulate_a_family():
    fit = vg.fit(np.random.default_rng(0).poisson(4, (50, 2)), 1, family=Poisson())

    def model():
        blocks.likelihood(None, np.zeros(1), np.full((1, 2), 7.0), fit.prior, rows=3000)

    assert_allclose(simulated(model, 1)["x"][0].var(0), 7, rtol=0.1)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"x": None}, "pass rows=n"),
        ({"x": X, "rows": 5}, "x has 120"),
        ({"x": None, "rows": 0}, "rows must"),
    ],
)
def test_the_number_of_rows_must_be_clear(arguments, cause):
    with pytest.raises(vg.InputError, match=cause):
        vg.model(prior=textbook_prior(2, [1, 1]), **arguments)


@pytest.mark.parametrize(
    "settings",
    [
        {"groups": GROUP, "tails": "student"},
        {"covariance": "tied_spherical"},
        {"covariance": "diagonal", "prior": vg.Prior(dof=7)},
        {"prior": textbook_prior()},
    ],
)
def test_the_hyperprior_draws_valid_values_of_the_learned_fields_alone(settings):
    fit = vg.fit(X * [1000, 10], 3, **settings)
    with jax.enable_x64(True):
        draw = jax.jit(lambda key: handlers.seed(blocks.hyperprior, key)(fit))
        prior = jax.device_get(draw(KEY))
    own = prior.given()
    assert {n for n, a in fit.prior.given().items() if not np.array_equal(a, own[n])} == fit.learned
    groups = settings.get("groups")
    assert not vg.fit(X * [1000, 10], prior=prior, groups=groups, tol=0, max_iter=1).learned


def test_the_hyperprior_needs_a_fit():
    with pytest.raises(TypeError, match="hyperprior takes a Fit, not Prior"):
        blocks.hyperprior(vg.fit(blobs()[0]).prior)


@pytest.mark.parametrize(
    "settings",
    [
        {"groups": GROUP},
        {"covariance": "tied", "prior": vg.Prior(process="stick_breaking")},
        {"covariance": "diagonal"},
        {"covariance": "tied_spherical"},
        {"family": Poisson()},
    ],
)
def test_the_exported_log_prior_is_numpyros(settings):
    x, groups = np.abs(X * [10, 3]).round(), settings.get("groups")
    fit = vg.fit(x, 3, **settings)
    data = vg.to_arviz(fit, x, 2, groups=groups)
    sites = {name: draws.values[0, 1] for name, draws in data.posterior.items()}
    left, prior = sites["weights"][::-1].cumsum()[::-1], fit.prior
    if prior.process == "stick_breaking":
        sites["sticks"] = (sites["weights"] / left)[:-1]
    if "precision" in sites:
        sites["precision"] = fit.posterior.components.form.free_entries(sites["precision"])

    def terms(sites):
        trace = log_density(vg.marginal_model, (x, prior), {"groups": groups}, sites)[1]
        latent = [s for s in trace.values() if s["type"] == "sample" and not s["is_observed"]]
        return {site["name"]: site["fn"].log_prob(site["value"]) for site in latent}

    with jax.enable_x64(True):
        expected = {name: float(term) for name, term in jax.jit(terms)(sites).items()}
    assert {n: float(a[0, 1]) for n, a in data.log_prior.items()} == pytest.approx(expected)
