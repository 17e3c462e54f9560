"""SVI and natural gradients through `vg.fit`, and `vg.compare`."""

import numpy as np
import pandas as pd
import pytest
from cases import FAITHFUL, RAW_FAITHFUL, blobs, penguins, random_problem, textbook_prior
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from numpyro.infer.autoguide import AutoMultivariateNormal

import vgmm_numpyro as vg
from vgmm_numpyro.diagnostics.scaled import scaled_fit
from vgmm_numpyro.inference.optimise.stochastic import natural_gradients


def rough(fit, x):
    return 0.5 * fit.responsibilities(x) + 0.5 / fit.n_components


@pytest.mark.parametrize("method", ["svi", "natural"])
@pytest.mark.parametrize(("batch_size", "unit"), [(None, 1), (None, [1e-9, 1, 1e12, 1]), (64, 1)])
@pytest.mark.slow
def test_reaches_the_closed_form_from_a_rough_start(method, batch_size, unit):
    x = penguins()[0] * unit
    best = vg.fit(x)
    fit = vg.fit(x, init=rough(best, x), method=method, batch_size=batch_size)
    assert fit.elbo_trace[0] < best.elbo - 100
    assert fit.elbo == pytest.approx(best.elbo, abs=0.1)
    assert vg.cross_check(fit, x).failures == ()


@pytest.mark.parametrize("method", ["svi", "natural"])
def test_takes_the_default_fits_model_but_not_its_answer(method):
    x = penguins()[0]
    best, fit = vg.fit(x), vg.fit(x, method=method)
    assert_allclose(fit.prior.scale, best.prior.scale)
    assert fit.elbo_trace[0] < fit.elbo - 0.01
    assert_allclose(fit.counts, best.counts, atol=0.1)


@pytest.mark.parametrize("as_fit", [False, True])
def test_a_learned_base_follows_the_order_of_the_start(as_fit):
    x, labels = blobs()
    x, labels = x[:230], labels[:230]
    groups, lighter_first = np.arange(230) % 10, np.eye(2)[1 - labels]
    best = vg.fit(x, groups=groups, init=lighter_first)
    fit = vg.fit(x, groups=groups, init=best if as_fit else lighter_first, method="natural")
    assert fit.elbo == pytest.approx(best.elbo, abs=0.1)
    assert_allclose(fit.counts, [30, 200], atol=0.1)


def test_elbo_is_exact_when_stopped_early():
    x = penguins()[0]
    with pytest.warns(vg.ConvergenceWarning):
        fit = vg.fit(x, init=rough(vg.fit(x), x), method="svi", max_iter=30)
    assert (fit.n_iter, fit.converged) == (30, False)
    assert vg.cross_check(fit, x).numpyro == pytest.approx(fit.elbo, abs=1e-8)


@pytest.mark.parametrize("blended", [False, True])
def test_a_full_natural_step_is_one_update(blended):
    x, prior, start = random_problem(0, 100, 2, 3)
    first = vg.fit(x, prior=prior, init=start, tol=0, max_iter=1)
    stepped = vg.fit(x, prior=prior, init=first, method="natural", tol=0, max_iter=1).posterior
    if blended:  # The minibatch code, given all the rows. Its largest step is 1/2, so double that.
        scaled = scaled_fit(first, x, None, None, None)
        before = scaled.model.summarise(scaled.table, start)
        advance = natural_gradients(scaled.table, scaled.model, before, 100, 0).advance
        stepped = advance(before, range(1), 2.0)[1].rescaled(scaled.table.units.outward)
    r, beta = first.responsibilities(x), prior.mean_precision
    assert_allclose(stepped.weights.concentration, prior.concentration + r.sum(0))
    assert_allclose(
        stepped.components.mean, (beta * prior.mean + r.T @ x) / (beta + r.sum(0))[:, None]
    )


def test_a_poor_optimum_is_announced():
    x, labels = blobs()
    stuck = np.eye(3)[np.where(labels > 0, 2, x[:, 0] > 0)]
    with pytest.warns(vg.ConvergenceWarning, match="local optimum"):
        vg.fit(x, method="natural", init=stuck)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.slow
def test_svi_parts_components_that_start_alike(seed):
    start = np.random.default_rng(seed).dirichlet([1, 1], 272)
    fit = vg.fit(FAITHFUL, prior=textbook_prior(), init=start, method="svi")
    assert fit.elbo == pytest.approx(-432.072362, abs=0.1)


@pytest.mark.parametrize("method", ["svi", "natural"])
def test_minibatches_of_many_weighted_rows(method):
    x = blobs(rows=20_000)[0] * [1, 0.5]
    settings = {"sample_weight": 1 + (x[:, 0] > 0), "covariance": "diagonal"}
    best = vg.fit(x, 3, **settings)
    fit = vg.fit(
        x, prior=best.prior, init=rough(best, x), method=method, batch_size=500, **settings
    )
    assert 0 < best.elbo - fit.elbo < 1e-3 * len(x)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"method": "adam"}, "method must be one of"),
        ({"batch_size": 10}, "batch_size needs"),
        ({"method": "svi", "batch_size": 0}, "batch_size must be at least 1"),
    ],
)
def test_bad_arguments(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        vg.fit(RAW_FAITHFUL, 2, **arguments)


def test_compare_shows_what_mean_field_gets_wrong():
    x = np.random.default_rng(0).normal(size=600) + np.arange(600) % 2 * 3
    guides = {"full": AutoMultivariateNormal, "ours": vg.guide}
    result = vg.compare(x, 2, init=np.eye(2)[(x > 3).astype(int)], guides=guides)
    table = result.table
    assert list(table.index) == ["cavi", "svi", "natural", "auto_normal", "nuts", "full", "ours"]
    assert result.traces["svi"][0, 1] < table.elbo["cavi"] - 5
    assert table.elbo["svi"] == result.fits["svi"].elbo
    assert abs(table.gap["svi"]) < 0.1 > table.kl["svi"] > 0
    assert table.elbo["auto_normal"] == pytest.approx(table.elbo["cavi"], abs=3)
    assert table.mean_error.max() < 0.5
    assert table.width_ratio["cavi"] < 0.8
    assert table.corrected_width_ratio["cavi"] == pytest.approx(1, abs=0.15)
    assert "different bound" in str(result)
    assert len(result.plot(Figure().subplots()).lines) == 6
    assert table.width_ratio["full"] == pytest.approx(1, abs=0.15)
    assert table.gap["ours"] == pytest.approx(0, abs=0.05)
    assert table.width_ratio["ours"] == pytest.approx(table.width_ratio["cavi"], rel=0.1)
    for method, data in result.draws.items():
        own = data.posterior["mean"].sel(component=1, feature="x0")
        expected = [float(own.mean()), float(own.std())]
        assert list(result.parameters.loc["mean[1, x0]", method]) == pytest.approx(expected)
        assert "prior_log_dof" not in data.posterior
    axes = result.plot_posteriors(["mean", "weights[0]"])
    assert [(ax.get_title(), len(ax.lines)) for ax in axes] == [
        (name, 7) for name in ("mean[0, x0]", "mean[1, x0]", "weights[0]")
    ]


def test_compare_runs_only_what_is_asked():
    result = vg.compare(RAW_FAITHFUL, methods=["natural"])
    assert list(result.table.index) == list(result.fits) == ["natural"]
    with pytest.raises(ValueError, match="'hmc'"):
        vg.compare(RAW_FAITHFUL, methods=["hmc"])
    with pytest.raises(ValueError, match="'nuts' is the name of a method"):
        vg.compare(RAW_FAITHFUL, guides={"nuts": vg.guide})
    with pytest.raises(ValueError, match="no parameter 'means'"):
        result.plot_posteriors("means")


@pytest.mark.parametrize("seed", range(3))
def test_compare_has_the_default_fits_order(seed):
    x = penguins()[0]
    found = vg.compare(x, 3, methods="cavi", seed=seed).fits["cavi"]
    assert_allclose(found.means, vg.fit(x, 3, seed=seed).means, rtol=0.01)


def test_compare_matches_columns_to_its_start():
    frame = pd.DataFrame(RAW_FAITHFUL, columns=["a", "b"])
    fit = vg.fit(frame, 2)
    table = vg.compare(frame[["b", "a"]], init=fit, methods=["cavi"]).table
    assert table.elbo["cavi"] == pytest.approx(fit.elbo, abs=0.01)
