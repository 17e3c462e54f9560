"""`vgmm fit`, and the files that it reads."""

import json
import subprocess
import sysconfig
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from cases import DATA, RAW_FAITHFUL
from numpy.testing import assert_array_equal

import vgmm_numpyro as vg
from vgmm_numpyro.cli.main import main
from vgmm_numpyro.cli.reader import read_table

FAITHFUL_CSV = str(DATA / "faithful.csv")
CLEAN = "a,b\n1.5,20\n-3.25,40\n5,60\n7,80\n"
VALUES = [[1.5, 20], [-3.25, 40], [5, 60], [7, 80]]


def saved(tmp_path, text):
    path = tmp_path / "data.csv"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def test_installed_command_fits_and_checks():
    command = Path(sysconfig.get_path("scripts")) / "vgmm"
    arguments = ["fit", FAITHFUL_CSV, "--check"]
    output = subprocess.check_output([command, *arguments], text=True)
    assert "eruptions" in output
    assert "Cross-check passed" in output
    assert output.count(f"{vg.fit(RAW_FAITHFUL).elbo:.6f}") == 3


def test_json_is_the_fit(capsys):
    assert (
        main(["fit", FAITHFUL_CSV, "--components=2", "--json", "--columns=Waiting,eruptions"]) == 0
    )
    report, fit = json.loads(capsys.readouterr().out), vg.fit(RAW_FAITHFUL[:, ::-1], 2)
    assert (report["n_rows"], report["n_components"]) == (272, 2)
    assert report["columns"] == ["waiting", "eruptions"]
    assert report["elbo"] == pytest.approx(fit.elbo, abs=1e-9)
    assert np.allclose(report["means"], fit.means)
    assert np.allclose(report["weights"], fit.weights)


def test_failed_check_sets_the_exit_status(capsys, monkeypatch):
    sound = vg.fit
    monkeypatch.setattr(vg, "fit", lambda *a, **k: replace(sound(*a, **k), elbo=0.0))
    assert main(["fit", FAITHFUL_CSV, "--components=2", "--check", "--json"]) == 1
    assert json.loads(capsys.readouterr().out)["cross_check"]["passed"] is False


def test_unconverged_fit_is_announced(capsys):
    main(["fit", FAITHFUL_CSV, "--components=6", "--max-iter=2"])
    assert "--max-iter" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.csv", "--components=2"], "absent.csv: No such file"),
        ([FAITHFUL_CSV, "--components=0"], "components must be at least 1"),
        ([FAITHFUL_CSV, "--components=2", "--columns=height"], "no column is named 'height'"),
    ],
)
def test_mistakes_get_a_message(arguments, cause, capsys):
    assert main(["fit", *arguments]) == 2
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "note"),
    [
        *[(CLEAN.replace(",", separator), "") for separator in (",", ";", "\t", "|", " ", ", ")],
        (CLEAN.replace(",", ";").replace(".", ","), ""),
        (CLEAN.replace("\n", "\r\n"), ""),
        (CLEAN.replace("\n", "\r"), ""),
        (CLEAN.replace("\n", "\n\n,\n"), ""),
        (CLEAN.replace("-", "\u2212"), ""),
        (CLEAN.replace("0\n", "0,\n"), ""),
        ("# " + CLEAN.replace(",", " "), ""),
        ("a b\n1 1.5 20\n2 -3.25 40\n3 5 60\n4 7 80\n", "numbers the rows"),
        (CLEAN.replace("0\n", "0,3 Jan 2020 10 h\n").replace("b", "b,day"), "holds text"),
        ("\ufeff" + CLEAN, ""),
        ("Survey, 2020\n\n" + CLEAN, "line 3 as the header"),
        ("Température,\n,\n".encode("cp1252") + CLEAN.encode(), "line 3 as the header"),
        (CLEAN.replace("\n", ",\n"), "it is empty"),
        (CLEAN.replace("\n", ',"x, y"\n'), "holds text"),
        ('"",a,b\n4,1.5,20\n9,-3.25,40\n2,5,60\n3,7,80\n', "numbers the rows"),
        ("id,a,b\n1,1.5,20\n2,-3.25,40\n3,5,60\n4,7,80\n", "numbers the rows"),
    ],
)
def test_files_as_people_save_them(tmp_path, text, note):
    table, notes = read_table(saved(tmp_path, text))
    assert_array_equal(table.values, VALUES)
    assert table.names == ("a", "b")
    assert note in "".join(notes) if note else not notes


@pytest.mark.parametrize("header", ["", "0,1\n", "a,2020\n", "2020,2021\n"])
def test_header_that_is_absent_or_numeric(tmp_path, header):
    assert_array_equal(read_table(saved(tmp_path, header + CLEAN[4:]))[0].values, VALUES)


def test_header_can_be_declared(tmp_path):
    assert read_table(saved(tmp_path, "400,410\n" + CLEAN[4:]), None, True)[0].names == (
        "400",
        "410",
    )
    assert len(read_table(saved(tmp_path, "0,1\n" + CLEAN[4:]), None, False)[0].values) == 5


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no rows of numbers"),
        ("a,b\n", "no rows of numbers"),
        (CLEAN.replace("40", "4O"), "line 3, column 'b': '4O' is not a finite number"),
        (CLEAN.replace("1.5", "l.5"), "line 2, column 'a'"),
        (CLEAN.replace("40", "inf"), "line 3, column 'b'"),
        (CLEAN.replace("-3.25", "#N/A"), "line 3, column 'a': '#N/A' is a missing value"),
        (CLEAN + "7,8,9\n", "line 6 has 3 cells"),
        ("5.1,NA\n" + CLEAN[4:], "line 1, column 'x1': 'NA' is a missing value"),
        (",4\n" + CLEAN[4:], "line 1, column 'x0': '' is a missing value"),
        ("5.1x,4.2\n" + CLEAN[4:], "line 1, column 'x0'"),
        ("a,b,\n1,5,9\n" + CLEAN[4:], "line 3, column 'x2'"),
        ("a;b\n980;5\n1.025;6\n", "line 3, column 'a': '1.025' is ambiguous"),
        ("a;b\n5'126;5\n4'100;6\n", "line 2, column 'a'.* ambiguous"),
        (CLEAN + "7\n", "line 6 has 1 cells"),
        ("a\n1,5\n2,5\n", "line 2 has 2 cells"),
        ("a;b\n1,234;5\n2,345;6\n", "line 2, column 'a': '1,234' is ambiguous"),
        ("a;b\n1,5;1.234\n2,5;6\n", "line 2, column 'b': '1.234' is ambiguous"),
        ('a,b,c\n1,2,"x\n3,4,y\n5,6,z\n', "line 2 .* quote"),
        (CLEAN.encode("utf-16"), "UTF-8"),
    ],
)
def test_unclear_files_are_refused(tmp_path, text, cause):
    with pytest.raises(ValueError, match=cause):
        read_table(saved(tmp_path, text))
