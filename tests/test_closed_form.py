"""Coordinate ascent against scikit-learn, exact evidence and published values."""

import math

import numpy as np
import pytest
import truth
from cases import FAITHFUL, GALAXIES, blobs, random_problem, textbook_prior
from numpy.testing import assert_allclose
from sklearn.mixture import BayesianGaussianMixture

import vgmm_numpyro as vg

GALAXY_PRIOR = vg.Prior(1, mean=20.82817, mean_precision=0.1035568, dof=2.56, scale=1 / 14.8132)


@pytest.mark.filterwarnings("ignore:Best performing")
@pytest.mark.parametrize(
    ("rows", "columns", "components", "steps"),
    [(300, 1, 2, 400), (300, 2, 4, 400), (400, 13, 3, 100), (500, 45, 2, 5), (10_500, 3, 5, 3)],
)
def test_iterates_equal_scikit_learns(rows, columns, components, steps):
    x, prior, start = random_problem(rows, rows, columns, components)
    prior = vg.Prior(0.7, prior.mean, prior.mean_precision, prior.dof, prior.scale)

    class Started(BayesianGaussianMixture):
        def _initialize_parameters(self, x, *args, **kwargs):
            self._initialize(x, start)

    peer = Started(
        n_components=components,
        reg_covar=0,
        tol=0,
        max_iter=steps,
        weight_concentration_prior_type="dirichlet_distribution",
        weight_concentration_prior=prior.concentration,
        mean_prior=prior.mean,
        mean_precision_prior=prior.mean_precision,
        degrees_of_freedom_prior=prior.dof,
        covariance_prior=np.linalg.inv(prior.scale),
    ).fit(x)
    # scikit-learn does not count the update from the start as an iteration.
    fit = vg.fit(x, prior=prior, init=start, tol=0, max_iter=steps + 1)
    part = fit.posterior.components
    for ours, theirs in [
        (fit.posterior.weights.concentration, peer.weight_concentration_),
        (part.mean_precision, peer.mean_precision_),
        (part.dof, peer.degrees_of_freedom_),
        (part.scale * part.dof[:, None, None], peer.precisions_),
        (fit.weights, peer.weights_),
        (fit.means, peer.means_),
        (fit.covariances, peer.covariances_),
        (fit.responsibilities(x), peer.predict_proba(x)),
    ]:
        assert_allclose(ours, theirs, rtol=0, atol=1e-6)


@pytest.mark.parametrize("seed", range(20))
def test_bound_never_falls(seed):
    x, prior, start = random_problem(seed, 20 + 15 * seed, 1 + seed % 5, 1 + seed % 7)
    for init in (start, None):
        fit = vg.fit(x, prior=prior, init=init, tol=0, max_iter=60)
        assert np.diff(fit.elbo_trace).min() > -1e-9


@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (2, 5), (40, 2), (60, 13)])
def test_bound_is_the_evidence_of_one_component(rows, columns):
    x, prior, _ = random_problem(rows, rows, columns, 1)
    fit = vg.fit(x, 1, prior=prior)
    assert fit.elbo == pytest.approx(truth.log_evidence_of_one(x, fit.prior), abs=1e-8)


@pytest.mark.parametrize(("rows", "columns", "components"), [(7, 1, 2), (7, 2, 2), (5, 3, 3)])
def test_bound_lies_between_one_assignment_and_all(rows, columns, components):
    x, prior, _ = random_problem(3, rows, columns, components)
    fit = vg.fit(x, prior=prior, tol=1e-12)
    likeliest = truth.log_joint_of_labels(x, fit.responsibilities(x).argmax(1), fit.prior)
    assert likeliest - 1e-9 < fit.elbo < truth.log_evidence(x, fit.prior)


@pytest.mark.parametrize("seed", range(5))
def test_old_faithful_reference_values(seed):
    two = vg.fit(FAITHFUL, 2, prior=textbook_prior(), tol=1e-12, seed=seed)
    assert two.elbo == pytest.approx(-432.072362, abs=1e-6)
    assert_allclose(two.posterior.weights.concentration, [175.866, 98.134], atol=1e-3)
    six = vg.fit(FAITHFUL, 6, prior=textbook_prior(concentration=1e-3), tol=1e-12, seed=seed)
    assert six.elbo == pytest.approx(-439.322883, abs=1e-6)
    assert (six.n_components, six.n_active) == (6, 2)


def test_bound_with_labellings_peaks_at_two():
    fits = [vg.fit(FAITHFUL, k, prior=textbook_prior()) for k in range(1, 7)]
    best = max(fits, key=lambda fit: fit.elbo + math.lgamma(fit.n_components + 1))
    assert best.n_components == 2


def test_galaxies_reference_values():
    assert vg.fit(GALAXIES, 1, prior=GALAXY_PRIOR).elbo == pytest.approx(-246.18, abs=0.005)
    for components, evidence in [(2, -231.46), (3, -227.05), (5, -226.27)]:
        assert -246.18 < vg.fit(GALAXIES, components, prior=GALAXY_PRIOR).elbo < evidence


@pytest.mark.parametrize("concentration", [(1, 2, 3), (3, 1, 2), (1, 1, 1.01), (1, 50, 1)])
def test_sizes_follow_a_tilted_concentration(concentration):
    x = blobs()[0][:450][50:]
    fit = vg.fit(x, prior=textbook_prior(concentration=concentration, mean_precision=0.01))
    slots = np.argsort(-np.array(concentration), kind="stable")
    assert_allclose(fit.counts[slots], [200, 150, 50], atol=0.5)
    swapped = vg.fit(x, prior=fit.prior, init=np.roll(fit.responsibilities(x), 1, axis=1))
    assert swapped.elbo < fit.elbo
