"""Other covariances, stick-breaking, rounding and row weights, in closed form and in NumPyro."""

import tracemalloc
from dataclasses import replace

import jax
import numpy as np
import pytest
import truth
from cases import RAW_FAITHFUL, blobs, random_problem
from numpy.testing import assert_allclose
from numpyro import optim
from numpyro.infer import SVI, TraceEnum_ELBO
from numpyro.infer.util import log_density
from scipy import integrate, special, stats

import vgmm_numpyro as vg

pytestmark = pytest.mark.slow

TYPES = ["full", "tied", "diagonal", "spherical"]
PROCESSES = ["dirichlet", "stick_breaking"]
ELBO = TraceEnum_ELBO(max_plate_nesting=1)


@pytest.mark.parametrize(
    ("covariance", "process", "weighted"),
    [(covariance, PROCESSES[n % 2], n % 4 > 1) for n, covariance in enumerate(TYPES)],
)
def test_each_variant_is_exact_on_rounded_rows(covariance, process, weighted):
    """The prior is learned and the values rounded. Weighted cases find K, the others take 4."""
    weights = np.random.default_rng(0).integers(1, 4, 272) / 2 if weighted else None
    settings = {"prior": vg.Prior(process=process), "covariance": covariance}
    fit = vg.fit(RAW_FAITHFUL, None if weighted else 4, sample_weight=weights, **settings)
    assert (fit.prior.process, fit.prior.covariance) == (process, covariance)
    assert fit.prior.resolution[1] == 1
    check = vg.cross_check(fit, RAW_FAITHFUL, sample_weight=weights)
    assert check.failures == ()
    assert check.numpyro == pytest.approx(fit.elbo, abs=1e-8)


@pytest.mark.parametrize(("components", "concentration"), [(1, 1), (30, 0.05)])
def test_sticks_are_exact_when_absent_or_tiny(components, concentration):
    fit = vg.fit(RAW_FAITHFUL, components, prior=vg.Prior(concentration, process="stick_breaking"))
    assert vg.cross_check(fit, RAW_FAITHFUL).failures == ()


@pytest.mark.parametrize(
    ("covariance", "process"), [("tied", PROCESSES[0]), ("diagonal", PROCESSES[1])]
)
def test_stock_svi_reaches_a_weighted_variant(covariance, process):
    x, weights = RAW_FAITHFUL, np.arange(272) % 3
    settings = {"covariance": covariance, "sample_weight": weights}
    fit = vg.fit(x, 2, prior=vg.Prior(process=process), **settings)
    blurred = 0.6 * fit.responsibilities(x) + 0.2
    rough = vg.fit(x, prior=fit.prior, init=blurred, tol=0, max_iter=1, **settings)
    adam = optim.Adam(lambda step: 0.05 * (1 - step / 2000))
    with jax.enable_x64(True):
        run = SVI(vg.model, vg.guide, adam, ELBO).run(
            jax.random.key(0), 2000, x, fit.prior, sample_weight=weights,
            init_params=vg.guide_params(rough), progress_bar=False,
        )  # fmt: skip
    assert rough.elbo < fit.elbo - 50
    assert_allclose(-np.asarray(run.losses[-20:]), fit.elbo, atol=0.1)


def test_marginal_model_counts_weights_as_copies():
    x, weights = RAW_FAITHFUL[:9], np.arange(9) % 3
    fit = vg.fit(RAW_FAITHFUL, 2, covariance="spherical", prior=vg.Prior(process="stick_breaking"))
    point = {"sticks": np.array([0.6]), "mean": fit.means, "precision": np.array([[0.1], [0.2]])}

    def density(*args):
        with jax.enable_x64(True):
            return float(jax.jit(lambda: log_density(vg.marginal_model, args, {}, point)[0])())

    assert density(x, fit.prior, weights) == pytest.approx(density(x.repeat(weights, 0), fit.prior))


def test_diagonal_evidence_and_predictive_are_those_of_separate_columns():
    x = random_problem(0, 20, 3, 1)[0]
    fields = {"mean": np.array([4, 5, 6.0]), "scale": np.array([1, 2, 0.5])}
    fit = vg.fit(
        x, 1, covariance="diagonal", prior=vg.Prior(1, mean_precision=0.3, dof=0.5, **fields)
    )
    priors = [
        vg.Prior(1, m[None], 0.3, 0.5, s[None, None]) for m, s in zip(*fields.values(), strict=True)
    ]

    def evidence(rows):
        return sum(map(truth.log_evidence_of_one, rows.T[..., None], priors, strict=True))

    assert fit.elbo == pytest.approx(evidence(x), abs=1e-9)
    assert fit.log_prob([[1, 9, 2]])[0] == pytest.approx(
        evidence(np.vstack([x, [1, 9, 2]])) - evidence(x)
    )


@pytest.mark.parametrize(("covariance", "columns"), [("spherical", 3), ("tied", 1)])
def test_shared_precision_matches_quadrature(covariance, columns):
    """With one scalar precision, the means integrate out as Gaussians, and it by quadrature."""
    sizes = [6] if covariance == "spherical" else [4, 3]
    labels = np.repeat(np.arange(len(sizes)), sizes)
    x = np.random.default_rng(0).normal(size=(len(labels), columns)) * np.arange(1, columns + 1)
    x += 200 * labels[:, None]
    prior = vg.Prior(1, mean=1, mean_precision=1e-4, dof=1.5, scale=0.7)
    fit = vg.fit(x, prior=prior, covariance=covariance, init=np.eye(len(sizes))[labels])

    def evidence(x, labels):
        kernel = np.eye(len(x)) + (labels[:, None] == labels) / 1e-4
        grid = np.linspace(-12, 5, 1001)
        heights = [
            stats.multivariate_normal(cov=kernel / np.exp(u)).logpdf(x.T - 1).sum()
            + stats.gamma(0.75, scale=1.4).logpdf(np.exp(u)) + u
            for u in grid
        ]  # fmt: skip
        counts = np.bincount(labels)
        orders = special.gammaln(counts + 1).sum() - special.gammaln(len(x) + len(counts))
        return special.logsumexp(heights) + np.log(grid[1] - grid[0]) + orders

    assert fit.elbo == pytest.approx(evidence(x, labels), abs=1e-8)
    ahead = evidence(np.vstack([x, x[0] + 1]), np.append(labels, 0)) - evidence(x, labels)
    assert fit.log_prob([x[0] + 1])[0] == pytest.approx(ahead, abs=1e-7)


@pytest.mark.parametrize("covariance", ["diagonal", "spherical"])
def test_samples_have_the_predictives_entropy(covariance):
    fit = vg.fit(blobs()[0][:4], 1, covariance=covariance, prior=vg.Prior(dof=1, scale=1))
    u, step = np.linspace(-10, 10, 801, retstep=True)
    grid = np.stack(np.meshgrid(np.sinh(u), np.sinh(u)), axis=-1).reshape(-1, 2)
    log_p = fit.log_prob(grid)
    mass = np.exp(log_p) * np.outer(np.cosh(u), np.cosh(u)).ravel() * step**2
    draws = fit.log_prob(fit.sample(400_000))
    assert mass.sum() == pytest.approx(1, abs=1e-6)
    assert draws.mean() == pytest.approx(mass @ log_p, abs=4 * draws.std() / len(draws) ** 0.5)
    assert draws.var() == pytest.approx(mass @ log_p**2 - (mass @ log_p) ** 2, rel=0.03)


def test_stick_breaking_weights_are_beta_means():
    x = blobs()[0][50:450]
    fit = vg.fit(x, 3, prior=vg.Prior(0.5, process="stick_breaking"))
    a, b, c = fit.counts
    assert_allclose(fit.counts, [200, 150, 50], atol=0.5)
    first, second = stats.beta(1 + a, 0.5 + b + c).mean(), stats.beta(1 + b, 0.5 + c).mean()
    expected = [first, (1 - first) * second, (1 - first) * (1 - second)]
    assert_allclose(fit.weights, expected)


def test_rounding_is_the_mean_log_density_over_the_step():
    x, step = np.array([0.0, 2, 2, 4]), 2
    prior = vg.Prior(1, mean=0, mean_precision=1, dof=3, scale=0.5, resolution=step)
    fit = vg.fit(x, 1, prior=prior)
    nodes, masses = special.roots_legendre(3)
    spread = (x[:, None] + nodes * step / 2).ravel()
    exact = vg.fit(
        spread, 1, prior=replace(prior, resolution=0), sample_weight=np.tile(masses / 2, 4)
    )
    assert fit.elbo == pytest.approx(exact.elbo, abs=1e-10)
    assert integrate.quad(lambda v: np.exp(fit.log_prob([v])[0]), -np.inf, np.inf)[
        0
    ] == pytest.approx(1)


@pytest.mark.parametrize("seed", range(16))
def test_bound_never_falls_under_a_fixed_prior(seed):
    x, prior, start = random_problem(seed, 60, 1 + seed % 3, 4)
    changes = {"covariance": TYPES[seed % 4], "process": PROCESSES[seed // 4 % 2], "scale": 0.5}
    prior = replace(prior, resolution=0.3, concentration=[0.2, 5][seed // 8], **changes)
    for init in (start, None):
        fit = vg.fit(
            x, 4, prior=prior, init=init, tol=0, max_iter=15, sample_weight=start[:, 0] * 4
        )
        assert np.diff(fit.elbo_trace).min() > -1e-9


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("covariance", TYPES)
def test_auto_picks_the_type_that_made_the_data(covariance, seed):
    rng = np.random.default_rng(seed)
    roots = {
        "full": np.eye(3) + 0.7 * rng.normal(size=(3, 3, 3)),
        "tied": [np.eye(3) + 0.7 * rng.normal(size=(3, 3))] * 3,
        "diagonal": [np.diag(np.roll([0.5, 1, 2], k)) for k in range(3)],
        "spherical": [width * np.eye(3) for width in (0.5, 1, 2)],
    }[covariance]
    x = np.vstack([12 * np.eye(3)[k] + rng.normal(size=(200, 3)) @ roots[k] for k in range(3)])
    fit = vg.fit(x, covariance="auto")
    assert (fit.prior.covariance, fit.n_components) == (covariance, 3)
    assert vg.fit(x, prior=fit.prior, init=fit).elbo == pytest.approx(fit.elbo, abs=0.01)


def test_auto_skips_the_types_that_the_prior_rules_out():
    fit = vg.fit(RAW_FAITHFUL, prior=vg.Prior(scale=[[1, 0.01], [0.01, 0.01]]), covariance="auto")
    assert fit.prior.covariance in ("full", "tied")


def test_a_correlated_fit_starts_a_diagonal_one_in_the_same_clusters():
    x = blobs()[0] @ [[1, 0.9], [0, 0.4]] + blobs()[1][:, None] * [0, 30]
    start = vg.fit(x, init=vg.fit(x, 3), covariance="diagonal", tol=0, max_iter=1)
    assert_allclose(start.counts, 200, atol=0.01)


@pytest.mark.parametrize("covariance", ["diagonal", "spherical"])
def test_an_uncorrelated_fit_holds_no_matrix(covariance):
    rng = np.random.default_rng(0)
    x, start = rng.normal(size=(12, 2000)), rng.dirichlet(np.ones(3), 12)
    tracemalloc.start()
    fit = vg.fit(x, covariance=covariance, init=start, tol=0, max_iter=3)
    fit.predict(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2000**2 * 8 / 4


def test_a_diagonal_scale_acts_as_its_matrices():
    fit = vg.fit(blobs()[0], 3, covariance="diagonal")
    scale = fit.posterior.components.scale
    whole = np.linalg.inv(fit.covariances) / fit.posterior.components.dof[:, None, None]
    for use in [
        np.asarray,
        np.linalg.inv,
        np.sqrt,
        lambda a: a[1],
        lambda a: a[1, 0, 0],
        lambda a: a[:, 0],
        lambda a: [*a],
        lambda a: (2 * a + 1) / 3 - a,
        lambda a: -a,
        lambda a: a**2,
        lambda a: abs(a) > 1e-9,
        lambda a: a == 0,
        lambda a: 1 / (a[0] + 1),
        lambda a: a @ np.ones(2),
        lambda a: a * np.ones((3, 1, 1)),
        lambda a: a.diagonal(0, 1, 2),
        lambda a: a.tolist(),
    ]:
        assert_allclose(use(scale), use(whole))
