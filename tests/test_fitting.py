"""What `vg.fit` promises about its arguments and its result."""

import dataclasses
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from cases import FAITHFUL, RAW_FAITHFUL, blobs, random_problem, same_partition, textbook_prior
from numpy.testing import assert_allclose, assert_array_equal

import vgmm_numpyro as vg


def test_same_call_same_result():
    x = random_problem(0, 200, 3, 6)[0]
    first, second = (vg.fit(x, 5, seed=3) for _ in range(2))
    assert_array_equal(first.elbo_trace, second.elbo_trace)
    assert_array_equal(first.means, second.means)


@pytest.mark.parametrize("seed", range(5))
def test_restarts_find_every_cluster(seed):
    rng = np.random.default_rng(seed)
    labels = rng.choice(12, 900, p=np.arange(4, 16) / 114)
    x = 10 * np.stack(np.divmod(labels, 4), axis=1) + rng.normal(size=(900, 2))
    fit = vg.fit(x, 12, seed=seed)
    assert same_partition(fit.predict(x), labels)
    assert (np.diff(fit.counts) <= 0).all()


def test_tol_zero_runs_every_iteration():
    fit = vg.fit(FAITHFUL, 2, tol=0, max_iter=77)
    assert (fit.n_iter, len(fit.elbo_trace), fit.elbo) == (77, 77, fit.elbo_trace[-1])
    assert fit.converged


def test_unconverged_fit_says_so():
    with pytest.warns(vg.ConvergenceWarning, match="max_iter=2"):
        fit = vg.fit(FAITHFUL, 6, max_iter=2)
    assert (fit.converged, fit.n_iter) == (False, 2)
    assert "NOT CONVERGED" in str(fit)


def test_a_fit_as_init_goes_on_where_it_stopped():
    x, prior, start = random_problem(1, 200, 2, 4)
    whole = vg.fit(x, prior=prior, init=start, tol=0, max_iter=9)
    half = vg.fit(x, prior=prior, init=start, tol=0, max_iter=4)
    rest = vg.fit(x, prior=prior, init=half, tol=0, max_iter=5)
    assert_allclose(rest.elbo_trace, whole.elbo_trace[4:], rtol=1e-12)
    assert_allclose(rest.means, whole.means, rtol=1e-10)


def test_init_keeps_its_order():
    x, labels = blobs()
    fit = vg.fit(x[150:], init=np.eye(3)[labels[150:]])
    assert_array_equal(fit.predict(x), labels)


def test_given_fields_are_used_as_given():
    fit = vg.fit(RAW_FAITHFUL, 3, prior=vg.Prior(concentration=0.3, mean=[3.1, 70.7], dof=7))
    assert_array_equal(fit.prior.concentration, [0.3] * 3)
    assert_array_equal(fit.prior.mean, [3.1, 70.7])
    assert fit.prior.dof == 7
    assert fit.prior.scale.shape == (2, 2)
    assert_allclose(fit.posterior.components.dof, 7 + fit.counts)


@pytest.mark.parametrize(("unit", "offset"), [(1e-4, 0), (1e6, 0), ([1e-90, 1e70], 0), (1, 1.7e9)])
def test_units_move_the_bound_by_the_jacobian(unit, offset):
    x = (blobs()[0] + offset) - offset  # Rounded as the offset will round it.
    plain, moved = vg.fit(x, 3), vg.fit(x * unit + offset, 3)
    jacobian = len(x) * np.log(unit * np.ones(2)).sum()
    assert moved.elbo == pytest.approx(plain.elbo - jacobian, abs=1e-6)
    assert same_partition(moved.predict(x * unit + offset), plain.predict(x))


@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        lambda x: x.astype(np.int16),
        lambda x: x.astype(np.float32),
        lambda x: x.astype(object),
        lambda x: np.repeat(x, 2, axis=0)[::2],
        pd.DataFrame,
        lambda x: pd.DataFrame(x, columns=["a", "b"]).astype("Int64"),
        lambda x: pl.DataFrame(x, schema=["a", "b"]).cast({"a": pl.Decimal(10, 2)}),
    ],
)
def test_every_form_of_input_gives_the_same_fit(form):
    x = np.round(10 * blobs()[0])
    x.flags.writeable = False
    assert vg.fit(form(x), 3).elbo == pytest.approx(vg.fit(x, 3).elbo, abs=1e-9)


@pytest.mark.parametrize("form", [np.asarray, list, pd.Series, pl.Series])
def test_one_column_may_have_one_axis(form):
    x = RAW_FAITHFUL[:, 0]
    assert_array_equal(vg.fit(form(x), 2).log_prob(form(x)), vg.fit(x[:, None], 2).log_prob(x))


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_columns_are_matched_by_name(frame):
    a, b = RAW_FAITHFUL.T
    fit = vg.fit(frame({"a": a, "b": b}), 2)
    shuffled = frame({"b": b, "note": ["text"] * len(a), "a": a})
    assert fit.columns == ("a", "b")
    assert_array_equal(fit.log_prob(shuffled), fit.log_prob(RAW_FAITHFUL))


def test_fit_is_immutable_and_owns_its_arrays():
    scale = np.eye(2)
    fit = vg.fit(FAITHFUL, 2, prior=textbook_prior(scale=scale))
    scale[0, 0] = 5
    assert fit.prior.scale[0, 0] == 1
    with pytest.raises(dataclasses.FrozenInstanceError):
        fit.elbo = 0
    for array in (fit.means, fit.counts, fit.posterior.components.scale, fit.prior.mean):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0
    assert_array_equal(pickle.loads(pickle.dumps(fit)).log_prob(FAITHFUL), fit.log_prob(FAITHFUL))


def test_printed_form_shows_the_components():
    x = pd.DataFrame(FAITHFUL + np.array([0, 1.7e9]), columns=["duration", "wait"])
    text = str(vg.fit(x, 6, prior=textbook_prior(concentration=1e-3, mean=[0, 1.7e9])))
    for part in ("2 components", "272 rows", "-439.3228", "duration", "1700000000.667", "4 empty"):
        assert part in text


def test_wide_fit_prints_within_the_page():
    fit = vg.fit(blobs(columns=30)[0], 3)
    assert max(map(len, fit.describe().splitlines())) <= 100
    assert "x29" in fit.describe()
    assert "14 more columns" in repr(fit)


def test_progress_shows_only_when_asked_or_watched(capsys, monkeypatch):
    vg.fit(FAITHFUL, 2)
    assert not capsys.readouterr().err
    vg.fit(FAITHFUL, 2, progress=True)
    assert "Fitting" in capsys.readouterr().err
    monkeypatch.setattr("vgmm_numpyro.inference.optimise.driver._DELAY_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    vg.fit(FAITHFUL, 2, progress=False)
    assert not capsys.readouterr().err
    vg.fit(FAITHFUL, 2)
    assert "Fitting" in capsys.readouterr().err


def test_small_data_never_imports_jax_and_large_changes_no_setting():
    program = """
import sys, numpy as np, vgmm_numpyro as vg
x = np.random.default_rng(0).normal(size=(12_000, 2))
fit = vg.fit(x[:5000], 1)
fit.log_prob(x), fit.sample(5), str(fit)
assert not {"jax", "numpyro", "matplotlib"} & set(sys.modules)
vg.fit(x, 1)
assert "numpyro" not in sys.modules and not sys.modules["jax"].config.jax_enable_x64
"""
    subprocess.run([sys.executable, "-c", program], check=True)
