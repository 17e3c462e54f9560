"""The cross-check passes sound fits, and fails each way of being unsound."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from cases import FAITHFUL, RAW_FAITHFUL, blobs, textbook_prior

import vgmm_numpyro as vg
from vgmm_numpyro.diagnostics import cross_check
from vgmm_numpyro.distributions.gauss_wishart import GaussWishart


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("components", [2, 6])
@pytest.mark.parametrize(
    ("unit", "offset"), [(1, 0), (1e-4, 0), ([1e-60, 1e80], 0), (1, 1.7e9), (1, 1e12)]
)
def test_passes_at_the_default_tol_in_any_units(unit, offset, components, dtype):
    x = RAW_FAITHFUL * unit + offset
    fit = vg.fit(x, components, dtype=dtype)
    check = vg.cross_check(fit, x)
    assert check.passed, check
    assert check.spread < 1e-9
    if dtype == "float64" and offset < 1e12:
        assert check.numpyro == pytest.approx(fit.elbo, abs=1e-6)


@pytest.mark.parametrize(("rows", "components"), [(1, 1), (1, 3), (5, 1)])
def test_passes_with_one_row_or_component(rows, components):
    assert vg.cross_check(vg.fit(FAITHFUL[:rows], components), FAITHFUL[:rows]).failures == ()


@pytest.mark.parametrize("dof", [1.01, 2, 1e6])
def test_passes_with_empty_components_under_extreme_priors(dof):
    fit = vg.fit(FAITHFUL, 6, prior=textbook_prior(2, 1e-3, dof=dof, scale=5 / dof))
    assert vg.cross_check(fit, FAITHFUL).failures == ()


@pytest.mark.parametrize("tol", [0, 1e-6])
@pytest.mark.parametrize("field", ["concentration", "mean", "mean_precision", "dof", "scale"])
def test_fails_when_any_posterior_field_is_off(field, tol):
    fit = vg.fit(FAITHFUL, 2, prior=textbook_prior(), tol=tol, max_iter=100)
    assert vg.cross_check(fit, FAITHFUL).passed
    family = "weights" if field == "concentration" else "components"
    part = getattr(fit.posterior, family)
    wrong = replace(part, **{field: getattr(part, field) * 1.01})
    fit = replace(fit, posterior=replace(fit.posterior, **{family: wrong}))
    assert not vg.cross_check(fit, FAITHFUL).passed


def test_fails_on_a_wrong_bound_other_rows_or_another_prior():
    fit = vg.fit(FAITHFUL, 2, prior=textbook_prior())
    assert not vg.cross_check(replace(fit, elbo=fit.elbo + 1e-5), FAITHFUL).passed
    assert not vg.cross_check(fit, FAITHFUL * 1.001).passed
    assert not vg.cross_check(replace(fit, prior=replace(fit.prior, dof=3.1)), FAITHFUL).passed


def test_fails_an_unconverged_fit_for_that_reason_alone():
    start = np.random.default_rng(0).dirichlet(np.ones(6), len(FAITHFUL))
    fit = vg.fit(FAITHFUL, prior=textbook_prior(), init=start, tol=0, max_iter=10)
    check = vg.cross_check(fit, FAITHFUL)
    (failure,) = check.failures
    assert "not converged" in failure
    assert "FAILED" in str(check)
    assert check.numpyro == pytest.approx(fit.elbo, abs=1e-8)


def test_names_other_rows_as_the_cause():
    assert "number or weight" in vg.cross_check(vg.fit(FAITHFUL, 2), FAITHFUL[:136]).failures[0]


@pytest.mark.parametrize(("outlier", "provable"), [(1e6, True), (1e10, False), (1e20, False)])
def test_proves_nothing_where_rounding_could_hide_a_fault(outlier, provable):
    x = np.vstack([RAW_FAITHFUL[1:], [outlier, outlier]])
    fit = vg.fit(x, 2, tol=0, max_iter=50)
    check = vg.cross_check(fit, x)
    assert check.passed if provable else "nothing can be proved" in check.failures[0]
    assert not vg.cross_check(replace(fit, elbo=fit.elbo + 0.2), x).passed


def test_catches_a_fault_in_the_shared_update(monkeypatch):
    """Early printings of PRML add 1 to nu_k. The closed form agrees with itself about that."""
    sound = GaussWishart.conditioned

    def misprinted(*args):
        posterior = sound(*args)
        return replace(posterior, dof=posterior.dof + 1)

    monkeypatch.setattr(GaussWishart, "conditioned", misprinted)
    check = vg.cross_check(vg.fit(FAITHFUL, 2, prior=textbook_prior()), FAITHFUL)
    (failure,) = check.failures
    assert "NumPyro's draws" in failure
    assert check.spread > 0.01


def test_large_data_is_checked_in_bounded_blocks(monkeypatch):
    x, sizes, real = blobs(rows=150_001)[0], [], cross_check.elbo_draws

    def spy(blocks, *args):
        blocks = list(blocks)
        sizes.extend(block.n_rows for block in blocks)
        return real(blocks, *args)

    monkeypatch.setattr(cross_check, "elbo_draws", spy)
    fit = vg.fit(x, 3)
    check = vg.cross_check(fit, x)
    assert check.passed, check
    assert check.numpyro == pytest.approx(fit.elbo, abs=1e-6)
    assert sum(sizes) == len(x) > max(sizes)


@pytest.mark.usefixtures("optimised")
def test_a_wide_fit_does_not_deadlock():
    program = """
import numpy as np, vgmm_numpyro as vg
rng, labels = np.random.default_rng(0), np.arange(3000) % 6
x = 4 * rng.normal(size=(6, 128))[labels] + rng.normal(size=(3000, 128))
assert vg.cross_check(vg.fit(x, init=np.eye(6)[labels]), x)
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=180)
