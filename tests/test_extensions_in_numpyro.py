"""Groups, gaps and labels under NumPyro and in ArviZ."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from cases import Sites, with_gaps
from numpy.testing import assert_allclose
from numpyro.infer import TraceEnum_ELBO
from numpyro.infer.util import log_density
from scipy import special, stats

import vgmm_numpyro as vg

X, GROUP = Sites(groups=4, apart=5, alpha=3).rows(30)
NAMES = np.array(list("dcba"))[GROUP]
LABELS = [("left" if row[0] < 2.5 else "right") if n % 7 == 0 else None for n, row in enumerate(X)]
EVERYTHING = {"groups": NAMES, "labels": LABELS, "sample_weight": np.arange(120) % 3 + 0.5}


@pytest.mark.parametrize(
    ("gaps", "settings", "keywords"),
    [
        (0, {"vary": "weights"}, {"groups": NAMES}),
        (0, {"vary": "means", "covariance": "tied_spherical"}, {"groups": NAMES}),
        (0, {}, {"groups": NAMES}),
        (0.2, {}, {}),
        (0.2, {"covariance": "diagonal"}, EVERYTHING),
    ],
)
def test_the_cross_check_is_exact(gaps, settings, keywords):
    x = with_gaps(X, gaps)
    fit = vg.fit(x, 3, **settings, **keywords)
    check = vg.cross_check(fit, x, **keywords)
    assert check.passed, check
    assert check.numpyro == pytest.approx(fit.elbo, abs=1e-8)
    if own := fit.posterior.group_means:
        for name, array in vars(own).items():
            part = replace(
                fit.posterior.components, group_means=replace(own, **{name: array * 1.02})
            )
            wrong = replace(fit.posterior, components=part)
            assert not vg.cross_check(replace(fit, posterior=wrong), x, **keywords)


def test_stock_elbo_takes_names_and_gaps_in_the_users_units():
    x = with_gaps(X, 0.1) * [10, 0.1] + 3
    prior = vg.fit(x, 3, **EVERYTHING).prior
    fit = vg.fit(x, prior=prior, tol=0, max_iter=1500, **EVERYTHING)
    with jax.enable_x64(True):
        loss = TraceEnum_ELBO(max_plate_nesting=1).loss
        draw = jax.jit(
            lambda key: loss(key, vg.guide_params(fit), vg.model, vg.guide, x, prior, **EVERYTHING)
        )
        assert -float(draw(jax.random.key(0))) == pytest.approx(fit.elbo, abs=1e-6)


def test_marginal_model_is_the_density_of_the_cells_that_are_there():
    x, fit = with_gaps(X[:8], 0.3), vg.fit(X, 3, groups=NAMES, prior=vg.Prior(resolution=0))
    sites = {"weights": fit.group_weights, "mean": fit.means, "group_mean": fit.group_means}
    sites["precision"] = np.linalg.inv(fit.covariances)
    with jax.enable_x64(True):
        trace = log_density(vg.marginal_model, (x, fit.prior), {"groups": NAMES[:8]}, sites)[1]
        found = np.asarray(trace["x"]["fn"].log_prob(x))
    for row, density in zip(x, found, strict=True):
        seen, own = ~np.isnan(row), zip(fit.group("d").means, fit.covariances, strict=True)
        each = [
            stats.multivariate_normal(m[seen], c[seen][:, seen]).logpdf(row[seen])
            if seen.any()
            else 0
            for m, c in own
        ]
        assert density == pytest.approx(special.logsumexp(each, b=fit.group("d").weights), abs=1e-9)


@pytest.mark.parametrize(("method", "batch_size"), [("svi", None), ("natural", 60)])
def test_other_methods_reach_the_closed_form(method, batch_size):
    x = with_gaps(X, 0.05)
    fit = vg.fit(x, 3, groups=NAMES)
    other = vg.fit(x, 3, groups=NAMES, method=method, batch_size=batch_size)
    assert other.elbo == pytest.approx(fit.elbo, abs=0.1)


@pytest.mark.slow
@pytest.mark.usefixtures("optimised")
def test_spreads_match_nuts_for_overlapping_groups_with_gaps():
    x, group = Sites(1, groups=3, apart=4, shift=0.3, alpha=30).rows(150)
    x, names = with_gaps(x, 0.25), np.array(["u", "v", "w"])[group]
    fit = vg.fit(x, 3, prior=vg.Prior(dof=12, scale=1 / 12), groups=names)
    exact = vg.nuts(fit, x, draws=1000, chains=1, hold_prior=True, groups=names).posterior
    data = vg.to_arviz(fit, x, draws=2000, groups=names)
    narrow = vg.to_arviz(fit, x, uncertainty="mean_field", groups=names).posterior
    assert data.posterior["group_mean"].dims[2:] == ("group", "component", "feature")
    assert_allclose(
        data.posterior["weights"].sel(group="v").mean("draw")[0], fit.group("v").weights, atol=0.01
    )
    for name in ("weights", "group_mean", "covariance"):
        ratio = (data.posterior[name].std("draw") / exact[name].std("draw")).values
        assert 0.8 < ratio.min() <= ratio.max() < 1.2
    assert (narrow[name].std("draw") / exact[name].std("draw")).values.mean() < 0.8
    pointwise = special.logsumexp(data.log_likelihood["x"].values[0], axis=0) - np.log(2000)
    exported = ~np.isnan(x).all(1)
    x, names = x[exported], names[exported]
    assert np.abs(pointwise - fit.log_prob(x, groups=names)).mean() < 0.02
    simulated = data.posterior_predictive["x"].values[0][:, names == "u"].mean((0, 1))
    assert_allclose(simulated, fit.group("u").mean, atol=0.05)


@pytest.mark.slow
def test_nuts_takes_everything_at_once():
    x = with_gaps(X, 0.05)
    fit = vg.fit(x, 3, covariance="diagonal", vary="means", **EVERYTHING)
    draws = vg.nuts(fit, x, 200, 1, **EVERYTHING).posterior["group_mean"]
    assert list(draws["group"]) == list("abcd")
    assert np.abs((draws.mean("draw") - fit.group_means) / draws.std("draw")).max() < 1


def test_traced_arguments_mean_what_concrete_ones_do():
    fit = vg.fit(X, 3, groups=GROUP)
    sites = {"weights": fit.group_weights, "mean": fit.means, "group_mean": fit.group_means}
    sites["precision"] = np.linalg.inv(fit.covariances)

    sites = jax.tree.map(jax.numpy.asarray, sites)

    def density(scale, groups):
        prior = replace(fit.prior, scale=scale)
        return log_density(vg.marginal_model, (X, prior), {"groups": groups}, sites)[0]

    assert_allclose(jax.jit(density)(0.3, GROUP), density(0.3 * np.eye(2), GROUP), rtol=1e-5)
    assert np.isnan(jax.jit(density)(0.3, GROUP * 2))


def test_a_shifted_guide_matches_a_shifted_model():
    offset = np.random.default_rng(0).normal(size=X.shape)
    fit = vg.fit(X, prior=vg.fit(X, 3).prior, tol=0, max_iter=500)
    each = offset[:, None].repeat(3, axis=1)

    def model():
        mean, precision = vg.blocks.components(fit.prior)
        parts = vg.blocks.Components(mean + each, precision)
        vg.blocks.likelihood(X + offset, vg.blocks.weights(fit.prior), parts, fit.prior)

    def guide():
        parts = vg.blocks.guide_components(fit).shifted(each)
        vg.blocks.guide_assignments(X + offset, vg.blocks.guide_weights(fit), parts, fit.prior)

    with jax.enable_x64(True):
        loss = jax.jit(lambda key: TraceEnum_ELBO(max_plate_nesting=1).loss(key, {}, model, guide))
        assert -float(loss(jax.random.key(0))) == pytest.approx(fit.elbo, abs=1e-6)
