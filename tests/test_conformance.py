"""What every part must do, with every pair of options.

A new kind of weights or component needs only its entry in `OPTIONS`.
"""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from cases import Poisson, Sites, with_gaps
from numpy.testing import assert_allclose, assert_array_equal

import vgmm_numpyro as vg
from vgmm_numpyro.diagnostics.scaled import scaled_fit
from vgmm_numpyro.distributions.covariance import FORMS
from vgmm_numpyro.inference.estep.backend import EagerEStep
from vgmm_numpyro.inference.estep.compiled import CompiledEStep
from vgmm_numpyro.parts.compose import PROCESSES, TAILS
from vgmm_numpyro.support.values import flattened, restored

OPTIONS = {
    "components": [*TAILS, "poisson", "regression", "errors", "categorical"],
    "covariance": list(FORMS),
    "weights": [*PROCESSES, "by_group", "softmax", "softmax_by_group"],
    "group_means": [False, True],
    "levels": [False, True],
    "gaps": [False, True],
    "labels": [False, True],
    "row_weights": [False, True],
}
POISSON = Poisson()


def pairs_in(case):
    return set(itertools.combinations(case.items(), 2))


def covering_cases():
    """A few cases that between them hold every pair of options that may go together."""
    every = [dict(zip(OPTIONS, each, strict=True)) for each in itertools.product(*OPTIONS.values())]
    allowed = [
        case
        for case in every
        if case["components"] not in ("poisson", "categorical")
        or (case["covariance"] == "full" and not case["group_means"])
        if case["covariance"] != "low_rank"
        or (case["components"] == "gaussian" and not case["group_means"])
    ]
    left = set().union(*map(pairs_in, allowed))
    while left:
        best = max(allowed, key=lambda case: len(pairs_in(case) & left))
        left -= pairs_in(best)
        yield best


def name_of(case):
    return "-".join(name if on is True else on for name, on in case.items() if on)


class Case:
    """Three overlapping clusters in four groups, fitted under one choice of each option."""

    def __init__(
        self, components, covariance, weights, group_means, levels, gaps, labels, row_weights
    ):
        x, group = Sites(groups=4, apart=5, alpha=3).rows(30)
        known = np.where(np.arange(120) % 7 == 0, np.where(x[:, 0] > 2.5, "right", "left"), None)
        self.counts = components == "poisson"
        x = np.random.default_rng(0).poisson(np.abs(2 * x)) if self.counts else x * [1, 2] + 3
        rng, self.extras = np.random.default_rng(1), {}
        if components == "regression":
            self.extras["mean_covariates"] = u = rng.normal([2000, 0], [50, 1e-3], (120, 2))
            x += 0.03 * (u[:, :1] - 2000)
        if covariance == "low_rank":  # Correlated, so that a factor is in use.
            x = x + rng.normal(size=(120, 1)) * [2, 3]
        if components == "errors":  # Deviations, or singular covariances.
            own = rng.uniform(0, 1, (120, 2))
            self.extras["errors"] = own if gaps else own[:, None] * own[..., None]
        if "softmax" in weights:
            self.extras["weight_covariates"] = 100 + x[:, :1] + 5 * rng.normal(size=(120, 2))
        self.discrete = components == "categorical"
        x = np.round(np.tile(x, 2) / 6 + rng.normal(0, 0.2, (120, 4))) if self.discrete else x
        if levels:  # A further column of categories.
            x = np.c_[x, (x[:, 0] > x[:, 0].mean()) + rng.integers(2, size=120)]
        named = [*range(4)] * self.discrete + [x.shape[1] - 1] * levels
        self.x = with_gaps(x, 0.1 * gaps)
        vary = ["weights"] * ("by_group" in weights) + ["means"] * group_means
        self.groups = {"groups": group if vary else None} | self.extras
        self.by_row = self.groups | {
            "labels": known if labels else None,
            "sample_weight": np.arange(120) % 3 + 0.5 if row_weights else None,
        }
        prior = vg.Prior(process=weights if weights in PROCESSES else "dirichlet")
        kind = (
            {"family": POISSON}
            if self.counts
            else {"tails": components}
            if components in TAILS
            else {}
        )
        settings = {
            "prior": prior,
            "covariance": covariance,
            "vary": vary or None,
            "categorical": named,
        }
        self.fit = vg.fit(self.x, 3, **settings, **kind, **self.by_row)


@pytest.mark.parametrize(
    "options",
    [pytest.param(c, marks=[pytest.mark.slow] * (n > 7)) for n, c in enumerate(covering_cases())],
    ids=name_of,
)
def test_conformance(options, tmp_path):
    case = Case(**options)
    the_bound_never_falls(case)
    merged_summaries_are_the_joint_one(case)
    the_predictive_integrates_to_one(case)
    the_cross_check_is_exact(case)
    a_save_comes_back_whole_and_can_be_updated(case, tmp_path / "fit")


def the_bound_never_falls(case):
    start = np.random.default_rng(0).dirichlet(np.ones(3), 120)
    start = 0.6 * start + 0.4 * case.fit.predict_proba(case.x, **case.groups)  # Off any saddle.
    for limits in ({"tol": 0, "max_iter": 25}, {}):
        fit = vg.fit(case.x, prior=case.fit.prior, init=start, **limits, **case.by_row)
        assert not fit.learned
        assert np.diff(fit.elbo_trace).min() > -1e-9
        assert fit.elbo > fit.elbo_trace[0] + 1


def assert_same_summary(first, second):
    expected = flattened(second, "")
    assert flattened(first, "").keys() == expected.keys()
    for name, array in flattened(first, "").items():
        if not name.endswith("group_mean"):  # That of a group with no rows is arbitrary.
            assert_allclose(array, expected[name], atol=1e-8, err_msg=name)


def merged_summaries_are_the_joint_one(case):
    scaled = scaled_fit(case.fit, case.x, **case.by_row)
    table, joint = scaled.table, scaled.posterior.log_joint()
    (first, a), (second, b) = (EagerEStep(table.picked(p))(joint) for p in np.s_[:47, 47:])
    whole, evidence = EagerEStep(table)(joint)
    assert_same_summary(first.merged(second), whole)
    assert a + b == pytest.approx(evidence, abs=1e-9)
    # The kernel agrees with the density of single rows.
    by_row = np.logaddexp.reduce(joint(table.rows()))
    assert by_row @ table.copies == pytest.approx(evidence, abs=1e-9)
    assert scaled.model.updated(first.merged(second)).kl(scaled.model.updated(whole)) < 1e-9


def the_predictive_integrates_to_one(case):
    if case.counts:
        axis, volume = np.arange(200), np.ones(200)
    elif case.discrete:
        return the_levels_add_up_to_one(case)
    else:
        u, step = np.linspace(-9, 9, 901, retstep=True)
        axis, volume = 7 + 6 * np.sinh(u), 6 * np.cosh(u) * step
    grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)

    def log_prob(x, group):
        extras = {n: np.broadcast_to(a[0], (len(x), *a.shape[1:])) for n, a in case.extras.items()}
        x = np.pad(x * 1.0, [(0, 0), (0, case.x.shape[1] - 2)], constant_values=np.nan)
        return case.fit.log_prob(x, groups=group, **extras)

    for group in [1, 99] if case.fit.groups else [None]:
        density = np.exp(log_prob(grid, group)).reshape(len(axis), -1)
        assert volume @ density @ volume == pytest.approx(1, abs=1e-5)
        # A row with a gap has the density of the other column alone.
        alone = log_prob(np.column_stack([axis, axis * np.nan]), group)
        assert_allclose(np.exp(alone), volume @ density, atol=1e-6)


def the_levels_add_up_to_one(case):
    grid = np.array(list(itertools.product(*case.fit.levels.values())))
    by_row = {n: None if a is None else a[[0] * len(grid)] for n, a in case.groups.items()}
    assert np.exp(case.fit.log_prob(grid, **by_row)).sum() == pytest.approx(1)


def the_cross_check_is_exact(case):
    fit, check = case.fit, vg.cross_check(case.fit, case.x, **case.by_row)
    assert check.passed, check
    assert check.numpyro - check.slack == pytest.approx(fit.elbo, abs=1e-8)
    arrays = flattened(fit.posterior.components, "")
    [*_, name] = (
        n for n in arrays if n.endswith(("hyperparameters", "mean_precision", "concentration"))
    )
    wrong = restored(fit.posterior.components, arrays | {name: arrays[name] * 1.05}, "")
    fit = replace(fit, posterior=replace(fit.posterior, components=wrong))
    assert not vg.cross_check(fit, case.x, **case.by_row)


def a_save_comes_back_whole_and_can_be_updated(case, path):
    fit, x = case.fit, case.x
    fit.save(path)
    loaded = vg.load(path, family=fit.prior.family)
    assert repr(loaded) == repr(fit)
    assert_array_equal(loaded.log_prob(x, **case.groups), fit.log_prob(x, **case.groups))
    updated = loaded.update(x, **case.by_row)
    assert updated.counts.sum() == pytest.approx(2 * fit.counts.sum())
    assert updated.elbo == pytest.approx(2 * fit.elbo, rel=0.1)


@pytest.mark.parametrize("components", OPTIONS["components"])
def test_the_compiled_e_step_is_the_eager_one(components):
    weights = "softmax_by_group" if components == "student" else "by_group"
    case = Case(
        components,
        "full",
        weights,
        components not in ("poisson", "categorical"),
        components == "gaussian",
        True,
        True,
        True,
    )
    scaled = scaled_fit(case.fit, case.x, **case.by_row)
    summary, evidence = CompiledEStep(scaled.table, "float64", 6)(scaled.posterior.log_joint())
    assert_same_summary(summary, scaled.summary)
    assert evidence == pytest.approx(EagerEStep(scaled.table)(scaled.posterior.log_joint())[1])
