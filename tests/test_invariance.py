"""A default fit does not depend on how the same data are written down."""

import numpy as np
import pytest
from cases import same_partition
from numpy.testing import assert_allclose

import vgmm_numpyro as vg

pytestmark = pytest.mark.slow

TYPES = ["full", "tied", "diagonal", "spherical"]


def awkward_data(seed, rows=150):
    """Skewed, overlapping clusters. Odd seeds round them, which makes ties."""
    rng = np.random.default_rng(seed)
    columns, clusters = 1 + seed % 4, 2 + seed % 3
    x = 3 * rng.normal(size=(clusters, columns))[rng.integers(clusters, size=rows)]
    x += rng.gamma(3, 0.5, size=x.shape)
    return (x.round(1) if seed % 2 else x), rng


@pytest.mark.parametrize("seed", range(16))
def test_units_offsets_and_column_order(seed):
    x, rng = awkward_data(seed)
    covariance, columns = TYPES[seed // 4], x.shape[1]
    size = 1 if covariance == "spherical" else columns
    unit = 10 ** rng.uniform(-6, 6, size) * rng.choice([-1, 1], columns)
    y = ((x + rng.normal(0, 100, columns)) * unit)[:, rng.permutation(columns)]
    first, second = vg.fit(x, covariance=covariance), vg.fit(y, covariance=covariance)
    jacobian = np.log(np.abs(unit)).sum()
    assert same_partition(first.predict(x), second.predict(y))
    assert same_partition(first.clusters(x), second.clusters(y))
    assert second.elbo == pytest.approx(first.elbo - len(x) * jacobian, abs=1e-5)
    assert_allclose(second.log_prob(y), first.log_prob(x) - jacobian, atol=1e-5)


@pytest.mark.parametrize(
    ("seed", "rows", "components"), [(1, 66, None), (2, 66, None), (3, 66, 4), (5, 5000, None)]
)
def test_order_of_rows(seed, rows, components):
    """Few skewed rows in many columns have many optima that score alike."""
    rng = np.random.default_rng(seed)
    x = rng.lognormal(0, 0.6, (rows, 8 if rows < 100 else 2)).round(seed)
    x[:3, 0], order = np.nan if seed == 2 else 0, rng.permutation(rows)
    first, second = vg.fit(x, components), vg.fit(x[order], components)
    assert first.elbo == second.elbo
    assert (first.clusters(x) == second.clusters(x)).all()


@pytest.mark.parametrize("components", [None, 3])
@pytest.mark.parametrize(
    ("seed", "rows"), [*((seed, 100) for seed in range(8)), (9, 2000), (10, 8000)]
)
def test_weights_equal_repeated_rows(seed, rows, components):
    x, rng = awkward_data(seed, rows)
    weights, settings = rng.integers(4, size=rows), {"covariance": TYPES[seed % 4]}
    repeated = vg.fit(x.repeat(weights, axis=0), components, **settings)
    x[weights == 0] = 1e9
    weighted = vg.fit(x, components, sample_weight=weights, **settings)
    assert weighted.elbo == pytest.approx(repeated.elbo, abs=1e-5)
    assert_allclose(weighted.counts, repeated.counts, atol=1e-4)
    assert_allclose(weighted.log_prob(x), repeated.log_prob(x), rtol=1e-6)
