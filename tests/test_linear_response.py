"""The correction without its matrices, against the one that forms them."""

import tracemalloc

import numpy as np
import pytest
from cases import Sites, with_gaps
from numpy.testing import assert_allclose

import vgmm_numpyro as vg
from vgmm_numpyro.diagnostics.scaled import scaled_fit
from vgmm_numpyro.inference.linear_response import doubt, echoes
from vgmm_numpyro.inference.linear_response.response import Response

X, GROUP = Sites(1, groups=5, apart=3.5, shift=0.3, alpha=10).rows(150)
CASES = {
    "plain": (X, {}, {}),
    "tied": (X, {"covariance": "tied"}, {"sample_weight": np.arange(750) % 3 + 0.5}),
    "groups with gaps": (with_gaps(X, 0.03), {"covariance": "diagonal"}, {"groups": GROUP}),
    "no doubt": (X, {"components": 1}, {}),
}


def parts(case):
    x, settings, by_row = CASES[case]
    fit = vg.fit(x, **{"components": 3} | settings, **by_row)
    scaled = scaled_fit(fit, x, by_row.get("sample_weight"), by_row.get("groups"), None)
    response = Response(scaled.table, scaled.model, scaled.posterior, scaled.summary)
    return response, doubt.Doubt(response, np.random.default_rng(0))


@pytest.mark.parametrize("case", CASES)
def test_the_series_has_the_covariance_of_the_dense_result(case, monkeypatch):
    response, own = parts(case)
    covariance, slopes = (each.times(np.eye(response.size)) for each in (own, response))
    expected = np.linalg.solve(np.eye(response.size) - covariance @ slopes, covariance)
    # Draws that have exactly the covariance G leave no sampling error to allow for.
    variances, axes = np.linalg.eigh(covariance)
    root = (axes * np.sqrt(np.maximum(variances, 0))).T
    monkeypatch.setattr(own, "draws", lambda count, rng: root[-count:])
    changes = echoes._by_series(response, own, None)(response.size)
    assert_allclose(np.linalg.norm(changes, axis=0), np.abs(expected.diagonal()) ** 0.5, rtol=0.02)


def test_the_doubt_is_the_covariance_of_the_statistics(monkeypatch):
    """By brute force, over sampled assignments. No block is kept between products."""
    monkeypatch.setattr(doubt, "_MOST_KEPT_CELLS", 0)
    (response, own), rng = parts("plain"), np.random.default_rng(1)
    rows = response.table.rows()
    logits = response.joint(rows)
    [vectors] = response.parts.of_rows(rows, np.indices(logits.shape).reshape(2, -1), 1, rng)
    vectors = np.split(vectors, 3, axis=1)
    z = (logits + rng.gumbel(size=(4000, *logits.shape))).argmax(1)
    sums = np.hstack([(z == k) @ vectors[k].T for k in range(3)])
    covariance = own.times(np.eye(response.size))
    scale = np.outer(*[covariance.diagonal() ** 0.5] * 2)
    for draws in (sums, own.draws(4000, rng)):
        assert np.abs((np.cov(draws.T) - covariance) / scale).max() < 0.1


@pytest.mark.slow
@pytest.mark.parametrize("shape", ["groups", "columns"])
def test_large_fits_are_corrected_in_less_memory_than_one_dense_matrix(shape):
    rng = np.random.default_rng(0)
    if shape == "groups":
        x, groups = Sites(groups=5000, apart=3.5, shift=0.3, alpha=10).rows(4)
        labels = vg.fit(x, 3).predict(x)
    else:
        labels, groups = np.arange(3000) % 10, None
        x = rng.normal(0, 0.4, (10, 50))[labels] + rng.normal(size=(3000, 50))
    fit = vg.fit(x, init=np.eye(labels.max() + 1)[labels], groups=groups)
    tracemalloc.start()
    data = vg.to_arviz(fit, x, 60, groups=groups, max_rows=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**30 < 8 * 13_260**2
    posterior = fit.posterior.components
    narrow = posterior.variances / posterior.mean_precision[:, None]
    assert np.mean(data.posterior["mean"].var("draw", ddof=1).values / narrow) > 1.15
