"""The model and guide under stock NumPyro."""

from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest
from cases import FAITHFUL, RAW_FAITHFUL, random_problem, textbook_prior
from numpy.testing import assert_allclose
from numpyro import handlers, optim
from numpyro.infer import MCMC, NUTS, SVI, Predictive, TraceEnum_ELBO, init_to_value
from numpyro.infer.util import log_density
from scipy import special, stats

import vgmm_numpyro as vg
from vgmm_numpyro.data.table import Rows
from vgmm_numpyro.parts.compose import compose

KEY = jax.random.key(0)
ELBO = TraceEnum_ELBO(max_plate_nesting=1)


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64(True):
        yield


def draw_of_elbo(key, params, x, prior):
    return -ELBO.loss(key, params, vg.model, vg.guide, x, prior)


def exact_elbo(posterior, x, fit):
    return vg.cross_check(replace(fit, posterior=posterior), x).numpyro


def cosine(step):
    return 0.025 * (1 + jax.numpy.cos(np.pi * step / 3000))


def rough_start(x, prior):
    """One update from labels of which 40% are drawn at random."""
    rng = np.random.default_rng(0)
    labels = np.where(
        rng.random(len(x)) < 0.4, rng.integers(2, size=len(x)), x[:, 0] > x[:, 0].mean()
    )
    return vg.fit(x, prior=prior, init=np.eye(2)[labels], tol=0, max_iter=1)


@pytest.mark.parametrize(
    ("columns", "components", "concentration"),
    [(1, 1, 1), (1, 8, 1e-3), (2, 6, 1e-3), (5, 3, 10), (13, 8, 0.1)],
)
def test_one_draw_equals_the_closed_form(columns, components, concentration):
    x, prior, _ = random_problem(0, 300, columns, min(components, 4))
    prior = replace(prior, concentration=concentration)
    fit = vg.fit(x, components, prior=prior, tol=0, max_iter=1500)
    draw = jax.jit(draw_of_elbo)
    for key in jax.random.split(KEY, 5):
        assert draw(key, vg.guide_params(fit), x, fit.prior) == pytest.approx(fit.elbo, abs=1e-6)


@pytest.mark.parametrize(("float64_on", "error"), [(True, 1e-6), (False, 0.01)])
def test_draw_in_the_users_units_and_frame(float64_on, error):
    x = pd.DataFrame(RAW_FAITHFUL * [1e-6, 1e5], columns=["a", "b"])
    fit = vg.fit(x, 2, tol=0, max_iter=200)
    with jax.enable_x64(float64_on):
        draw = jax.jit(lambda params: draw_of_elbo(KEY, params, x, fit.prior))(vg.guide_params(fit))
    assert draw.dtype == (np.float64 if float64_on else np.float32)
    assert float(draw) == pytest.approx(fit.elbo, abs=error)


@pytest.mark.slow
def test_gradient_is_unbiased_and_vanishes_at_the_fixed_point():
    fit = vg.fit(FAITHFUL, 2, prior=textbook_prior(), tol=0, max_iter=200)
    gradients = jax.jit(jax.vmap(jax.grad(draw_of_elbo, 1), (0, None, None, None)))
    keys = jax.random.split(KEY, 2000)
    for draws in gradients(keys, vg.guide_params(fit), FAITHFUL, fit.prior).values():
        assert np.abs(draws).max() < 1e-8

    def closed_form(params):
        prior = compose(jax.tree.map(jax.numpy.asarray, fit.prior))
        q = prior.constrained({name.removeprefix("q_"): array for name, array in params.items()})
        log_rho = q.log_joint()(Rows(jax.numpy.array(FAITHFUL.T)))
        return jax.nn.logsumexp(log_rho, 0).sum() - q.kl(prior)

    params = vg.guide_params(rough_start(FAITHFUL, fit.prior))
    expected = jax.jit(jax.grad(closed_form))(params)
    for name, draws in gradients(keys, params, FAITHFUL, fit.prior).items():
        gap = np.abs(draws.mean(0) - expected[name]) - 4.5 * draws.std(0) / len(keys) ** 0.5
        assert (np.tril(gap) if gap.ndim == 3 else gap).max() < 1e-9, name


@pytest.mark.parametrize(
    ("x", "prior", "float64_on", "started"),
    [
        (FAITHFUL, textbook_prior(), True, True),
        (RAW_FAITHFUL * [1e-4, 1e3], None, False, True),
        (FAITHFUL, textbook_prior(), True, False),
    ],
)
@pytest.mark.slow
def test_stock_svi_reaches_the_closed_form(x, prior, float64_on, started):
    fit = vg.fit(x, 2, prior=prior)
    rough = rough_start(x, fit.prior)
    assert rough.elbo < fit.elbo - 50
    params = vg.guide_params(rough) if started else None
    with jax.enable_x64(float64_on):
        svi = SVI(vg.model, vg.guide, optim.Adam(cosine), ELBO)
        run = svi.run(KEY, 3000, x, fit.prior, init_params=params, progress_bar=False)
    posterior = vg.guide_posterior(run.params, fit.prior)
    assert exact_elbo(posterior, x, fit) == pytest.approx(fit.elbo, abs=0.1)
    assert_allclose(
        np.sort(posterior.components.dof), fit.posterior.components.dof[::-1], rtol=0.01
    )


def test_guide_draws_have_the_posteriors_moments():
    fit = vg.fit(RAW_FAITHFUL[:30], 2)
    sampler = Predictive(vg.guide, params=vg.guide_params(fit), num_samples=20_000, parallel=True)
    draws = jax.jit(lambda: sampler(KEY, RAW_FAITHFUL[:30], fit.prior))()
    q = fit.posterior.components
    precision = q.dof[:, None, None] * q.scale
    assert_allclose(draws["weights"].mean(0), fit.weights, atol=0.003)
    assert_allclose(
        draws["precision"].mean(0) @ np.linalg.inv(precision), [np.eye(2)] * 2, atol=0.1
    )
    offset = draws["mean"] - q.mean
    squares = np.einsum("ski,skij,skj->sk", offset, draws["precision"], offset) * q.mean_precision
    assert stats.kstest(squares.ravel(), stats.chi2(2).cdf).pvalue > 0.001
    assert_allclose(
        draws["assignment"].mean(0), fit.responsibilities(RAW_FAITHFUL[:30])[:, 1], atol=0.02
    )


def test_model_densities_are_scipys():
    x, prior, start = random_problem(0, 9, 3, 2)
    fit = vg.fit(x, prior=prior)
    point = {"weights": fit.weights, "mean": fit.means, "precision": np.linalg.inv(fit.covariances)}
    log_prior, joint = stats.dirichlet(prior.concentration).logpdf(fit.weights), []
    for weight, mean, covariance in zip(fit.weights, fit.means, fit.covariances, strict=True):
        log_prior += stats.wishart(prior.dof, prior.scale).logpdf(np.linalg.inv(covariance))
        log_prior += stats.multivariate_normal(
            prior.mean, covariance / prior.mean_precision
        ).logpdf(mean)
        joint.append(np.log(weight) + stats.multivariate_normal(mean, covariance).logpdf(x))
    z = start.argmax(1)
    assigned = jax.jit(lambda p: log_density(vg.model, (x, prior), {}, p)[0])(
        point | {"assignment": z}
    )
    summed = jax.jit(lambda p: log_density(vg.marginal_model, (x, prior), {}, p)[0])(point)
    assert assigned == pytest.approx(log_prior + np.choose(z, joint).sum(), abs=1e-9)
    assert summed == pytest.approx(log_prior + special.logsumexp(joint, axis=0).sum(), abs=1e-9)


def test_nuts_runs_on_the_marginal_model():
    fit = vg.fit(RAW_FAITHFUL, 2)
    point = {"weights": fit.weights, "mean": fit.means, "precision": np.linalg.inv(fit.covariances)}
    kernel = NUTS(vg.marginal_model, init_strategy=init_to_value(values=point))
    chain = MCMC(kernel, num_warmup=200, num_samples=200, progress_bar=False)
    chain.run(KEY, RAW_FAITHFUL, fit.prior)
    assert_allclose(chain.get_samples()["mean"].mean(0), fit.means, rtol=0.01)


def test_parameters_round_trip():
    x, prior, _ = random_problem(0, 50, 3, 2)
    fit = vg.fit(x, prior=prior)
    back = vg.guide_posterior(vg.guide_params(fit), fit.prior)
    jax.tree.map(assert_allclose, back, fit.posterior)


@pytest.mark.parametrize(
    ("prior", "cause"),
    [
        (vg.Prior(), "every field"),
        (textbook_prior(), "each component"),
        (textbook_prior(3, [1, 1]), "2 columns"),
    ],
)
def test_model_refuses_a_prior_that_does_not_define_it(prior, cause):
    with pytest.raises(ValueError, match=cause):
        handlers.seed(vg.model, 0)(FAITHFUL, prior)
