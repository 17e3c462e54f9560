"""What the pictures draw."""

import numpy as np
import pandas as pd
import pytest
from cases import RAW_FAITHFUL, blobs, with_gaps
from numpy.testing import assert_allclose

import vgmm_numpyro as vg
from vgmm_numpyro.estimators import Discriminant


@pytest.fixture
def ax():
    return vg.plots.blank_figure().subplots()


def test_ellipses_lie_two_deviations_out(ax):
    fit = vg.fit(RAW_FAITHFUL)
    assert vg.plots.components(fit, RAW_FAITHFUL, ax=ax) is ax
    assert len(ax.lines) == fit.n_components
    for k, line in enumerate(ax.lines):
        assert_allclose(fit.component(k).mahalanobis(line.get_xydata()), 2)


def test_density_and_histogram_agree_for_weighted_rounded_values(ax):
    values = np.arange(-12, 13)
    counts = np.round(9000 * np.exp(-(values**2) / 18))
    fit = vg.fit(values, 1, sample_weight=counts)
    vg.plots.density(fit, values, sample_weight=counts, ax=ax)
    grid, curve = ax.lines[-1].get_data()
    heights, edges, _ = ax.patches[0].get_data()
    assert_allclose(curve, np.exp(fit.log_prob(grid)))
    assert_allclose(heights, np.interp((edges[1:] + edges[:-1]) / 2, grid, curve), atol=0.004)


def test_many_rows_keep_small_clusters_and_outliers_keep_the_scale(ax):
    x = blobs(rows=100_000)[0]
    x[:30], x[40] = x[:30] + 12, 1e6
    vg.plots.components(vg.fit(x), x, ax=ax)
    drawn = ax.collections[0].get_offsets()
    assert len(drawn) < 7000
    assert (np.abs(drawn - 12).max(1) < 4).sum() >= 30
    assert 12 < ax.get_xlim()[1] < 20
    assert "far outside" in ax.get_title("left")


@pytest.mark.parametrize("columns", [1, 2, 13])
def test_overview_shows_the_columns_that_matter(columns):
    x = with_gaps(blobs(rows=60, columns=columns)[0][:, ::-1], 0.05)
    frame = pd.DataFrame(x, columns=[f"${j}_$" for j in range(columns)])
    figure = vg.plots.overview(vg.fit(frame, 3), frame)
    figure.draw_without_rendering()
    assert len(figure.axes) == (25 if columns == 13 else 1)
    assert rf"\${columns - 1}_\$" in {
        f() for ax in figure.axes for f in (ax.get_xlabel, ax.get_ylabel)
    }


def test_boundaries_are_where_the_polynomial_is_zero(ax):
    x, y = (each[:400] for each in blobs())
    model = Discriminant(rule="plug_in").fit(x, y)
    vg.plots.boundaries(model, x, y, ax=ax)
    points, (s, c, f) = ax.collections[0].get_paths()[0].vertices, model.boundary_between(0, 1)
    assert_allclose(np.vecdot(points @ s + 2 * c, points) + f, 0, atol=1e-3)


def test_the_tree_crosses_each_height_once_for_each_cluster(ax):
    fit = vg.fit(np.random.default_rng(0).gamma(2, size=(600, 2)) + blobs()[0])
    assert vg.plots.tree(fit, ax=ax) is ax
    heights = [line.get_ydata() for line in ax.lines]
    for n in range(1, fit.n_active + 1):
        assert sum((np.diff(np.sign(np.subtract(h, n))) != 0).sum() for h in heights) == n
    assert sorted(int(label.get_text()) for label in ax.get_xticklabels()) == [*range(fit.n_active)]


def test_summaries():
    fit, axes = vg.fit(RAW_FAITHFUL), vg.plots.blank_figure().subplots(3)
    assert_allclose(vg.plots.weights(fit, ax=axes[0]).containers[0].datavalues, fit.weights)
    assert_allclose(vg.plots.elbo(fit, ax=axes[1]).lines[0].get_ydata() + fit.elbo, fit.elbo_trace)
    sizes, gaps = vg.plots.scores(fit, ax=axes[2]).lines[0].get_data()
    assert sizes[gaps.argmax()] == fit.n_components
