"""The examples, and the Python in the manual, run as written."""

import os
import re
import subprocess
import sys

import pytest
from cases import ROOT

PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in page.read_text()
]


def run(*arguments, cwd):
    environment = os.environ | {"MPLBACKEND": "Agg"}
    return subprocess.check_output(
        [sys.executable, *arguments], cwd=cwd, env=environment, text=True
    )


@pytest.mark.parametrize(
    ("name", "conclusion"),
    [
        ("prml_10_6", "mixture of 2 components"),
        ("vb_svi_nuts", "auto_normal sums the assignments out"),
        ("arviz_tour", "LOO ranks K = 1 last"),
        ("hyperprior", "within 0.5 of the truth: True"),
        ("covariate_weights", "within 3 deviations of the truth: True"),
        ("penguin_gaps", "344 penguins"),
        ("whitening_boundaries", "nearest_mean"),
        ("two_processes", "Fitted to 40,000 rows"),
        ("prml_10_7", "peak is at K = 2"),
        ("tilted_prior", "[1. 5.]: component 1 is the largest"),
    ],
)
def test_example(name, conclusion, tmp_path):
    assert conclusion in run(ROOT / "examples" / f"{name}.py", cwd=tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_snippets(page):
    program = "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
    assert run("-c", program, cwd=ROOT)
