"""Saved fits and checkpoints."""

import datetime
import itertools
import json
import zipfile
from dataclasses import fields, is_dataclass
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from cases import RAW_FAITHFUL, ROOT, Sites, blobs, textbook_prior, with_gaps
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

import vgmm_numpyro as vg
from vgmm_numpyro.inference.optimise import checkpoint
from vgmm_numpyro.inference.optimise.problem import Problem
from vgmm_numpyro.support.values import flattened

X, GROUP = Sites(groups=6).rows(20)
ODD_NAMES = [
    1,
    "1.0",
    pd.Interval(0.5, 2.5),
    ("a", 2.5, pd.Period("2020Q2")),
    datetime.date(2020, 1, 2),
    pd.Timestamp("2021-03-04 05:06"),
]
FROM_A_START = {"prior": textbook_prior(), "init": np.eye(2)[GROUP % 2], "tol": 0, "max_iter": 400}
VERSION_1 = ROOT / "tests" / "saved" / "version_1.vgmm"


def assert_same(first, second):
    for field in fields(first):
        pair = [getattr(fit, field.name) for fit in (first, second)]
        assert_equal(*(flattened(each, "") if is_dataclass(each) else each for each in pair))
    assert first.prior.structure == second.prior.structure
    assert first.prior.classes == second.prior.classes


@pytest.mark.parametrize(
    ("x", "settings"),
    [
        (X, {}),
        (X[:, 0], {"components": 1, "dtype": "float32"}),
        (pd.DataFrame(with_gaps(X, 0.1), columns=["é\n", 3]), {"covariance": "tied_spherical"}),
        (X * 1e100, {"prior": vg.Prior(process="stick_breaking"), "covariance": "diagonal"}),
        (X, {"groups": [ODD_NAMES[g] for g in GROUP]}),
        (X, {"labels": np.where(GROUP == 0, X[:, 0] > 4, None), "components": 3}),
    ],
)
def test_every_kind_of_fit_comes_back_whole(x, settings, tmp_path):
    fit = vg.fit(x, **settings)
    fit.save(tmp_path / "fit")
    loaded, groups = vg.load(str(tmp_path / "fit")), settings.get("groups")
    assert [path.name for path in tmp_path.iterdir()] == ["fit"]
    assert_same(loaded, fit)
    assert repr(loaded) == repr(fit)
    assert loaded.update(x, groups=groups).elbo == pytest.approx(fit.update(x, groups=groups).elbo)


def test_version_1_still_opens():
    fit = vg.load(VERSION_1)
    rows = pd.DataFrame({"b": [0.5, np.nan], "a": [8.0, 1.0]})
    assert (fit.columns, fit.groups, list(fit.classes)) == (
        ("a", "b"),
        ("p", "q"),
        ["far", None, None],
    )
    assert_allclose(fit.log_prob(rows, groups=["p", "new"]), [-4.007464136, -2.035786724])
    assert fit.update(rows, groups=["q", "r"]).n_rows == 122


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    path, fit = tmp_path / "fit", vg.fit(X, 3)
    path.write_text("old")
    with pytest.raises(TypeError, match=r"Decimal\('1'\) cannot be saved"):
        vg.fit(X, 3, groups=[Decimal(1)] * 120).save(path)
    monkeypatch.setattr(np, "save", lambda *_, **__: open(tmp_path / "no" / "room"))  # noqa: SIM115
    with pytest.raises(OSError, match="fit"):
        fit.save(path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


def test_cut_damaged_foreign_and_newer_files_are_refused_by_name(tmp_path):
    good, path = VERSION_1.read_bytes(), tmp_path / "suspect.vgmm"
    expected = vg.load(VERSION_1)
    for size in range(0, len(good), 97):
        path.write_bytes(good[:size])
        with pytest.raises(ValueError, match=r"suspect\.vgmm is not a whole"):
            vg.load(path)
        path.write_bytes(good[:size] + bytes([good[size] ^ 4]) + good[size + 1 :])
        try:
            assert_same(vg.load(path), expected)
        except ValueError as error:
            assert "suspect.vgmm" in str(error)  # noqa: PT017
    for header, cause in [
        ({"format": "song"}, "a song"),
        ({"format": "vgmm_numpyro fit", "version": 3}, "version 3"),
    ]:
        with zipfile.ZipFile(path, "w") as file:
            file.writestr("header.json", json.dumps(header))
        with pytest.raises(ValueError, match=f"suspect.vgmm .*{cause}"):
            vg.load(path)


def test_a_file_that_lacks_a_member_is_refused_by_name(tmp_path):
    with zipfile.ZipFile(VERSION_1) as whole:
        for lost in whole.namelist():
            with zipfile.ZipFile(tmp_path / "suspect", "w") as file:
                for name in set(whole.namelist()) - {lost}:
                    file.writestr(name, whole.read(name))
            with pytest.raises(vg.InputError, match="suspect is not a whole"):
                vg.load(tmp_path / "suspect")


def test_a_bug_in_loading_is_not_blamed_on_the_file(monkeypatch):
    monkeypatch.setattr("vgmm_numpyro.io.saved_fits.compose", lambda _: int("ours"))
    with pytest.raises(ValueError, match="ours") as caught:
        vg.load(VERSION_1)
    assert not isinstance(caught.value, vg.InputError)


class Killed(BaseException):
    pass


@pytest.mark.parametrize(
    ("x", "settings"),
    [
        (blobs(rows=1500)[0] ** 2, {}),
        (with_gaps(X, 0.1), {"groups": GROUP, "covariance": "auto"}),
        (RAW_FAITHFUL, {"components": 4, "tol": 0, "max_iter": 300}),
        (X, {**FROM_A_START, "method": "natural", "batch_size": 50}),
        (X, {**FROM_A_START, "method": "svi"}),
    ],
)
@pytest.mark.slow
def test_a_killed_fit_resumes_to_the_same_result(x, settings, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint._File, "due", property(lambda _: 0, lambda *_: None))
    monkeypatch.setattr("os.fsync", lambda _: None)
    assessed, passes = Problem.assessed, []

    def run(limit, **more):
        counter = itertools.count()

        def counted(*arguments):
            if next(counter) == limit:
                raise Killed
            return assessed(*arguments)

        monkeypatch.setattr(Problem, "assessed", counted)
        fit = vg.fit(x, **settings, **more)
        passes.append(next(counter))
        return fit

    whole = run(None)
    for _ in range(2):
        with pytest.raises(Killed):
            run(passes[0] * 2 // 5, checkpoint=tmp_path / "progress")
    assert_same(run(None, checkpoint=tmp_path / "progress"), whole)
    assert_same(run(None, checkpoint=tmp_path / "progress"), whole)
    assert passes[2] < passes[1] < 0.7 * passes[0]


def test_a_checkpoint_refuses_other_calls_and_other_files(tmp_path):
    path, fit = tmp_path / "progress", vg.fit(X, 3, checkpoint=tmp_path / "progress")
    nudged = X.copy()
    nudged[77, 1] += 1e-9
    for x, settings, cause in [
        (nudged, {}, "data"),
        (X, {"sample_weight": np.arange(1, 121)}, "data"),
        (X, {"seed": 1, "tol": 1e-3}, "seed and tol"),
        (X, {"prior": vg.Prior(dof=5)}, "prior"),
        (X, {"init": fit}, "init"),
    ]:
        with pytest.raises(ValueError, match=f"progress is of a fit with other {cause};"):
            vg.fit(x, 3, checkpoint=path, **settings)
    fit.save(path)
    with pytest.raises(ValueError, match="progress is not a whole vgmm_numpyro checkpoint"):
        vg.fit(X, 3, checkpoint=path)
    assert_array_equal(vg.load(path).means, fit.means)


def test_a_refused_call_does_not_block_the_corrected_one(tmp_path):
    with pytest.raises(ValueError, match="no values"):
        vg.fit(X * [1, np.nan], checkpoint=tmp_path / "progress")
    assert vg.fit(X, checkpoint=tmp_path / "progress").converged
