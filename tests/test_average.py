"""The posterior over K."""

import numpy as np
import pytest
from cases import GALAXIES, Sites, blobs, textbook_prior
from numpy.testing import assert_allclose
from scipy import integrate
from scipy.special import softmax
from truth import log_evidence_by_size

import vgmm_numpyro as vg

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def galaxies():
    return vg.average(GALAXIES)


def test_galaxies_leave_several_sizes_open(galaxies):
    chances = galaxies.probabilities
    assert sum(p > 0.05 for p in chances.values()) >= 3
    assert sum(chances.values()) == pytest.approx(1)
    assert max(chances[min(chances)], chances[max(chances)]) < 1e-3
    assert all(fit.converged and fit.n_components == k for k, fit in galaxies.fits.items())


def test_the_averaged_density_integrates_to_one(galaxies):
    grid = 20 + 5 * np.sinh(np.linspace(-9, 9, 4001))
    assert integrate.simpson(np.exp(galaxies.log_prob(grid)), x=grid) == pytest.approx(1, abs=1e-4)


def test_rows_belong_together_as_their_simulated_labels_do(galaxies):
    rng, rows, same = np.random.default_rng(0), GALAXIES[::9], 0
    for k, p in galaxies.probabilities.items():
        z = (galaxies.fits[k].log_joint(rows) + rng.gumbel(size=(4000, len(rows), k))).argmax(-1)
        same += p * (z[:, None] == z[..., None]).mean(0)
    assert_allclose(galaxies.co_clustering(rows, components=True), same, atol=0.02)
    assert (galaxies.co_clustering(rows) > same - 0.02).all()


@pytest.mark.parametrize("seed", range(3))
def test_parted_blobs_leave_no_doubt(seed):
    x, labels = blobs(seed, rows=100)
    result = vg.average(x, seed=seed)
    assert result.probabilities[3] > 0.9
    assert_allclose(result.co_clustering(x), labels[:, None] == labels, atol=0.1)


@pytest.mark.parametrize(("apart", "error"), [(0, 0.19), (3, 0.38), (8, 0.20)])
def test_ten_rows_against_every_assignment(apart, error):
    """The errors are those that the manual reports."""
    x = np.random.default_rng(0).normal(size=(10, 1)) + apart * (np.arange(10)[:, None] % 2 - 0.5)
    prior = textbook_prior(1, mean_precision=0.05)
    result, exact = vg.average(x, 5, prior=prior), log_evidence_by_size(x, prior, 5)
    bounds = np.array([fit.elbo for fit in result.fits.values()])
    assert bounds[0] == pytest.approx(exact[0])
    assert (bounds[1:] < exact[1:]).all()
    chances, found = softmax(exact - np.log(2) * np.arange(5)), list(result.probabilities.values())
    assert np.abs(found - chances).sum() / 2 == pytest.approx(error, abs=0.01)


def test_it_takes_the_options_of_fit():
    x, group = Sites(groups=4, alpha=5).rows(40)
    result = vg.average(x, [2, 3, 4], groups=group, covariance="auto")
    assert max(result.probabilities, key=result.probabilities.get) == 3
    assert len({fit.prior.covariance for fit in result.fits.values()}) == 1
    assert_allclose(
        result.log_prob(x, groups=group), result.fits[3].log_prob(x, groups=group), atol=0.05
    )


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"components": []}, "at least one"),
        ({"components": [0, 1]}, "at least 1"),
        ({"init": np.ones((82, 1))}, "init suits one number"),
        ({"prior": vg.Prior([1, 1])}, "fixes K"),
    ],
)
def test_refusals(settings, cause):
    with pytest.raises(vg.InputError, match=cause):
        vg.average(GALAXIES, **settings)


def test_too_many_pairs_are_refused(galaxies):
    with pytest.raises(vg.InputError, match="pass at most 16,384"):
        galaxies.co_clustering(np.zeros(20_000))
