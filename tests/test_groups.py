"""Hierarchical fits, in closed form."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from cases import Sites, random_problem, textbook_prior
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import multigammaln

import vgmm_numpyro as vg

pytestmark = pytest.mark.slow

VARIES = ["weights", "means", ("weights", "means")]
POOLING = {"group_concentration": 2.0, "group_base": [0.5, 0.3, 0.2], "group_precision": 1.5}


@pytest.fixture(scope="module")
def named():
    x, group = Sites(groups=4, alpha=3).rows(80)
    names = np.array(["west", "east", "north", "south"])[group]
    return x, names, vg.fit(x, groups=names)


@pytest.mark.parametrize("covariance", ["full", "tied", "diagonal", "spherical"])
@pytest.mark.parametrize("vary", VARIES)
def test_bound_never_falls_under_a_fixed_prior(vary, covariance):
    x, group = Sites(groups=9, apart=3).rows(12)
    start = np.random.default_rng(0).dirichlet(np.ones(3), len(x))
    for init in (start, None):
        settings = {"groups": group, "vary": vary, "covariance": covariance, "init": init}
        fit = vg.fit(x, 3, prior=textbook_prior(**POOLING), tol=0, max_iter=15, **settings)
        assert np.diff(fit.elbo_trace).min() > -1e-9
        assert not fit.learned


def test_one_component_has_the_exact_evidence():
    """Given Lambda, the rows are jointly Gaussian. So they are matrix-t."""
    rng = np.random.default_rng(0)
    x, group = rng.normal(size=(12, 2)), rng.integers(4, size=12)
    prior = textbook_prior(mean_precision=0.4, group_precision=1.5)
    rows = np.eye(12) + (group[:, None] == group) / 1.5 + 1 / 0.4
    evidence = multigammaln(7.5, 2) - multigammaln(1.5, 2) - 12 * np.log(np.pi)
    evidence -= np.linalg.slogdet(rows)[1]
    evidence -= 7.5 * np.linalg.slogdet(np.eye(2) + x.T @ np.linalg.solve(rows, x))[1]
    settings = {"prior": prior, "vary": "means"}
    whole = vg.fit(x, 1, groups=group, **settings)
    assert whole.elbo == pytest.approx(evidence, abs=1e-9)

    for name in (2, 99):  # The predictive is a ratio of evidences, for a known or a new group.
        more = vg.fit([*x, [1, -2]], 1, groups=[*group, name], **settings)
        assert whole.log_prob([[1, -2]], groups=[name])[0] == pytest.approx(more.elbo - evidence)


@pytest.mark.parametrize("seed", range(3))
def test_limits_are_the_plain_mixture(seed):
    x, prior, start = random_problem(seed, 90, 2, 3)
    settings, alpha = {"init": start, "tol": 0, "max_iter": 20}, prior.concentration
    plain = vg.fit(x, prior=prior, **settings)
    lone = replace(prior, group_concentration=alpha.sum(), group_base=alpha / alpha.sum())
    stiff = replace(prior, group_precision=1e12)
    for prior, vary, groups in ((lone, "weights", ["a"] * 90), (stiff, "means", np.arange(90) % 5)):
        fit = vg.fit(x, prior=prior, groups=groups, vary=vary, **settings)
        assert_allclose(fit.elbo_trace, plain.elbo_trace, atol=1e-7)
        assert_allclose(fit.weights, plain.weights)
        assert_allclose(fit.covariances, plain.covariances)
        assert_allclose(fit.log_prob(x, groups=groups), plain.log_prob(x))


@pytest.mark.parametrize("seed", range(3))
def test_partial_pooling_beats_both_extremes(seed):
    sites = Sites(seed)
    (x, group), (held, _) = sites.rows(), sites.rows()
    fit = vg.fit(x, groups=group)
    score = fit.log_prob(held, groups=group).mean()
    separate = np.mean([vg.fit(x[group == g]).log_prob(held[group == g]) for g in range(50)])
    assert fit.n_components == 3
    assert score > vg.fit(x).log_prob(held).mean() + 0.5
    assert score > separate + 0.1
    assert fit.prior.group_precision == pytest.approx(1, rel=0.4)
    assert fit.prior.group_concentration == pytest.approx(2.1, rel=0.4)


@pytest.mark.parametrize("seed", range(3))
def test_groups_that_do_not_differ_cost_little(seed):
    sites = Sites(seed, shift=0, alpha=1e9)
    (x, group), (held, _) = sites.rows(), sites.rows()
    pooled = vg.fit(x).log_prob(held).mean()
    assert vg.fit(x, groups=group).log_prob(held, groups=group).mean() > pooled - 0.02


@pytest.mark.parametrize(
    "sizes", [np.ones(600, int), np.r_[5000, np.arange(40) % 3 + 1], np.full(10_000, 3), [300]]
)
def test_any_sizes_of_group(sizes):
    sites = Sites(groups=len(sizes), shift=0.5, alpha=3)
    x, group = sites.rows(sizes)
    fit = vg.fit(x, groups=group)
    assert fit.n_components == 3
    assert fit.group_means.shape == (len(sizes), 3, 2)
    assert fit.log_prob(sites.rows(sizes)[0], groups=group).mean() > -4.3


def test_groups_far_apart_keep_their_covariance():
    rng, group = np.random.default_rng(0), np.arange(600) % 6
    fit = vg.fit(1e4 * rng.normal(size=(6, 2))[group] + rng.normal(size=(600, 2)), groups=group)
    assert fit.n_components == 1
    assert_allclose(fit.covariances[0], np.eye(2), atol=0.25)


def test_groups_are_read_by_name(named):
    x, names, fit = named
    truth = Sites(groups=4, alpha=3)
    order = np.linalg.norm(fit.means[:, None] - 9 * np.eye(3, 2, k=-1), axis=-1).argmin(1)
    assert fit.groups == ("east", "north", "south", "west")
    assert_allclose(fit.group("west").means, truth.means[0, order], atol=0.7)
    assert_allclose(fit.group("west").weights, truth.weights[0, order], atol=0.12)
    assert_allclose(fit.group("east").means, fit.group_means[0])
    assert_allclose(fit.group("east").log_prob(x), fit.log_prob(x, groups="east"))
    assert_allclose(fit.group(None).weights, fit.prior.group_base)
    assert_allclose(fit.log_prob(x), fit.log_prob(x, groups=["elsewhere"] * len(x)))
    assert_allclose(fit.responsibilities(x, groups=names).sum(0), fit.counts, atol=1e-2)
    assert "weight in north" in repr(pickle.loads(pickle.dumps(fit)))


def test_a_group_draws_from_its_own_density(named):
    one = named[2].group("west").marginal([0])
    grid = np.linspace(-40, 50, 20_001)
    mass = np.exp(one.log_prob(grid)).cumsum() * (grid[1] - grid[0])
    draws = named[2].group("west").sample(4000)[:, 0]
    assert stats.kstest(draws, lambda v: np.interp(v, grid, mass)).pvalue > 0.01


def test_form_of_the_names_units_and_weights_do_not_matter(named):
    x, names, fit = named
    for given in (list(names), pd.Series(names, dtype="category"), pl.Series(names)):
        assert vg.fit(x, groups=given).elbo == fit.elbo
    moved = vg.fit(x * [1e5, 1e-2] + 1e7, groups=names)
    assert moved.elbo == pytest.approx(fit.elbo - len(x) * np.log(1e3), abs=1e-3)

    weights = (np.arange(len(x)) % 3) * (names != "east")
    weighted = vg.fit(x, prior=fit.prior, groups=names, sample_weight=weights, tol=1e-10)
    repeated = vg.fit(
        x.repeat(weights, 0), prior=fit.prior, groups=names.repeat(weights), tol=1e-10
    )
    assert weighted.groups == repeated.groups == fit.groups[1:]
    assert weighted.elbo == pytest.approx(repeated.elbo, abs=1e-6)


def test_starts_from_a_pooled_fit_and_back(named):
    x, names, fit = named
    pooled = vg.fit(x, init=fit)
    assert vg.fit(x, init=pooled, groups=names).elbo == pytest.approx(fit.elbo, abs=0.05)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"groups": ["a"] * 5}, "one name for each of 320 rows"),
        ({"groups": ["a"] * 319 + [np.nan]}, "no name at row 319"),
        ({"groups": pd.Series(["a", None] * 160, dtype="string")}, "no name at row 1"),
        ({"groups": "site"}, "one name for each"),
        ({"vary": "means"}, "needs groups"),
        ({"groups": [0, 1] * 160, "vary": "scale"}, "vary must be one of"),
        ({"groups": [0, 1] * 160, "vary": ()}, "vary must name"),
        ({"prior": vg.Prior(group_precision=1)}, "group_precision needs groups"),
        ({"groups": [0, 1] * 160, "prior": vg.Prior(group_precision=0)}, "must be positive"),
        ({"groups": [0, 1] * 160, "prior": vg.Prior(process="stick_breaking")}, "cannot be sticks"),
    ],
)
def test_refusals(named, settings, cause):
    with pytest.raises(ValueError, match=cause):
        vg.fit(named[0], **settings)


def test_names_that_cannot_be_meant(named):
    x, names, fit = named
    with pytest.raises(ValueError, match="'wets', which the fit did not see"):
        fit.group("wets")
    with pytest.raises(TypeError, match="holds '0', but the fit saw 0"):
        vg.fit(x, 3, groups=[0, 1] * 160).predict(x, groups=["0", "1"] * 160)
    with pytest.raises(ValueError, match="without any"):
        vg.fit(x, 3).predict(x, groups=names)
    with pytest.raises(ValueError, match="pass the same groups="):
        fit.responsibilities(x)


def test_clusters_are_judged_within_groups():
    rng, group, labels = np.random.default_rng(0), np.arange(900) % 10, np.arange(900) // 300
    x = 10 * rng.normal(size=(10, 2))[group] + rng.normal(size=(900, 2)) + np.outer(labels, [8, 0])
    fit = vg.fit(x, groups=group)
    assert fit.n_clusters == fit.n_components == 3


def test_one_name_of_any_kind_stands_for_all_rows_but_a_column_does_not(named):
    x, names, fit = named
    for groups in (
        pd.cut(x[:, 0], 2),
        pl.Series(np.arange(320) % 2).cast(pl.Date),
        [(1, 2), (3, 4)] * 160,
    ):
        other = vg.fit(x, 3, groups=groups)
        assert_allclose(
            other.log_prob(x, groups=other.groups[0]), other.group(other.groups[0]).log_prob(x)
        )
    frame = pd.DataFrame(x).assign(site=names)
    with pytest.raises(ValueError, match=r"pass x\['site'\]"):
        vg.fit(frame[[0, 1]], 3, groups=names).predict(frame, groups="site")
    with pytest.raises(TypeError, match="holds 0, but the fit's are like 'east'"):
        fit.predict(x, groups=np.arange(320) % 4)


@pytest.mark.parametrize("components", [None, 3])
@pytest.mark.parametrize("field", [*POOLING])
def test_each_given_field_of_pooling_is_the_one_used(named, field, components):
    x, names, _ = named
    fit = vg.fit(x, components, groups=names, prior=vg.Prior(**{field: POOLING[field]}))
    again = vg.fit(x, groups=names, prior=fit.prior, init=fit)
    assert_allclose(getattr(fit.prior, field), POOLING[field])
    assert again.elbo == pytest.approx(fit.elbo, abs=0.01)


def test_every_form_of_a_date_is_one_name(named):
    x, days = named[0], (18_000 + np.arange(320) // 80).astype("M8[D]")
    fit = vg.fit(x, 3, groups=days)
    for form in (list(days.astype("M8[ns]")), pd.Series(days), days.tolist()):
        assert_allclose(fit.log_prob(x, groups=form), fit.log_prob(x, groups=days))
    assert_allclose(
        fit.responsibilities(x[:9], groups=days[0]), fit.responsibilities(x[:9], groups=days[:9])
    )
    assert len(fit.update(x, groups=pd.Series(days)).groups) == 4
