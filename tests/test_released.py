"""Release 0.1.0's results still hold. `saved/` has what that release computed and saved."""

import itertools
import json
from dataclasses import replace

import numpy as np
import pytest
from cases import ROOT, Sites, textbook_prior, with_gaps

import vgmm_numpyro as vg

SAVED = ROOT / "tests" / "saved"
X, GROUP = Sites(groups=5, apart=4, alpha=3).rows(20)
START = np.random.default_rng(0).dirichlet(np.ones(3), len(X))
CONVERGED = {"tol": 1e-10, "max_iter": 5000}
HALVES = np.eye(2)[(X[:, 0] > 2).astype(int)]
COVARIANCES = ["full", "tied", "diagonal", "spherical", "tied_spherical"]
WEIGHTS = {
    "dirichlet": {"prior": textbook_prior()},
    "sticks": {"prior": textbook_prior(process="stick_breaking")},
    "learned": {},
    "weights vary": {"groups": GROUP, "vary": "weights"},
    "means vary": {"groups": GROUP, "vary": "means"},
    "both vary": {"groups": GROUP},
}
ROWS = {
    "plain": {"x": X},
    "gaps, weights and labels": {
        "x": with_gaps(X, 0.15),
        "sample_weight": np.arange(len(X)) % 3 + 0.5,
        "labels": np.where(np.arange(len(X)) % 6, None, X[:, 0] > 2),
    },
}
CASES = list(itertools.product(COVARIANCES, WEIGHTS, ROWS))
SAVED_IN_VERSION_1 = {
    "diagonal": ("diagonal", "both vary", "gaps, weights and labels"),
    "tied": ("tied", "sticks", "plain"),
}


def fitted(covariance, weights, rows):
    settings = WEIGHTS[weights] | ROWS[rows]
    settings["prior"] = replace(settings.get("prior", vg.Prior()), design_effect=1)
    # A given prior must take the same steps. A learned one may take others, to the same end.
    if "prior" in WEIGHTS[weights]:
        return vg.fit(**settings, covariance=covariance, init=START, tol=0, max_iter=8)
    return vg.fit(**settings, covariance=covariance, init=HALVES, **CONVERGED)


def measure(fit):
    """What is maximised. Under a learned prior, the ELBO settles long after it."""
    return fit.scores[fit.n_components] if fit.learned else fit.elbo


def uses(fit):
    groups = GROUP if fit.groups else None
    updated = replace(fit, tol=CONVERGED["tol"]).update(X, groups=groups)
    return [fit.elbo, fit.log_prob(X, groups=groups).sum(), measure(updated)]


@pytest.fixture(scope="module")
def released():
    return json.loads((SAVED / "release_0_1_0.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=", ".join)
def test_the_same_start_gives_the_same_elbo(case, released):
    assert measure(fitted(*case)) == pytest.approx(released[", ".join(case)], rel=1e-8)


@pytest.mark.parametrize("name", SAVED_IN_VERSION_1)
def test_version_1_predicts_and_updates_as_it_did(name, released):
    fit = vg.load(SAVED / f"version_1_{name}.vgmm")
    assert uses(fit) == pytest.approx(released[name], rel=1e-8)


def test_version_2_predicts_and_updates_as_it_did():
    fit = vg.load(SAVED / "version_2.vgmm")
    assert fit.tail_dof == pytest.approx([15.914171273, 16.019933806, 16.031751855], rel=1e-8)
    assert uses(fit) == pytest.approx([-398.76314818, -438.26199632, -849.39283845], rel=1e-8)
