"""The examples, and the Python in the manual, run as written."""

import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from cases import ROOT

import vgmm_numpyro as vg

PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if re.search("```(python|sh)", page.read_text())
]
CONCLUSIONS = {
    "prml_10_6": "mixture of 2 components",
    "vb_svi_nuts": "auto_normal sums the assignments out",
    "arviz_tour": "LOO ranks K = 1 last",
    **dict.fromkeys(
        ["covariate_weights", "known_errors", "hyperprior", "detection_limit"],
        "LOO prefers the extension. Within 3 deviations of the truth: True",
    ),
    "penguin_gaps": "344 penguins",
    "whitening_boundaries": "nearest_mean",
    "two_processes": "Fitted to 40,000 rows",
    "prml_10_7": "peak is at K = 2",
    "own_family": "Poisson mixture of 3 components",
    "tilted_prior": "[1. 5.]: component 1 is the largest",
}
SLOW = {
    "covariate_weights",
    "known_errors",
    "hyperprior",
    "own_family",
    "vb_svi_nuts",
    "tutorial.md",
}


def run(*arguments, cwd):
    environment = os.environ | {"MPLBACKEND": "Agg"}
    return subprocess.check_output(
        [sys.executable, *arguments], cwd=cwd, env=environment, text=True
    )


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def case(name, value):
    return pytest.param(value, id=name, marks=[pytest.mark.slow] * (name in SLOW))


@pytest.mark.parametrize("name", [case(name, name) for name in CONCLUSIONS])
def test_example(name, tmp_path):
    assert CONCLUSIONS[name] in run(ROOT / "examples" / f"{name}.py", cwd=tmp_path)


@pytest.mark.parametrize("page", [case(page.name, page) for page in PAGES])
def test_snippets(page, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    if program := "\n".join(blocks(page, "python")):
        assert run("-c", program, cwd=tmp_path)
    for command in re.findall(r"^vgmm (.*)", "\n".join(blocks(page, "sh")), re.MULTILINE):
        run(Path(sysconfig.get_path("scripts")) / "vgmm", *command.split(), cwd=tmp_path)


def test_every_example_is_run():
    assert {path.stem for path in ROOT.glob("examples/*.py")} == {
        *CONCLUSIONS,
        "faithful",
        "judging",
    }


def test_the_reference_names_everything_public():
    reference = (ROOT / "docs" / "api.md").read_text()
    assert [name for name in vg.__all__ if f"vg.{name}" not in reference] == []


def test_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
                assert anchor in slugs, (page.name, path, anchor)
