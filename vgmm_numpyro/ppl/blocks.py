"""The statements of `vg.model` and `vg.guide`, as pieces for users' own models."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from vgmm_numpyro.data.extras import require_covariates
from vgmm_numpyro.errors import InputError, InputTypeError
from vgmm_numpyro.parts.compose import compose
from vgmm_numpyro.parts.model import Model
from vgmm_numpyro.parts.prior import Prior
from vgmm_numpyro.ppl import guide, model
from vgmm_numpyro.ppl.columns import floats
from vgmm_numpyro.ppl.hyperprior import sample_prior
from vgmm_numpyro.ppl.inputs import Components, Observed, inputs, row_count
from vgmm_numpyro.ppl.params import Fitted, as_param_sites, require_fit
from vgmm_numpyro.ppl.rows import summing_out
from vgmm_numpyro.ppl.sites.categorical import WithLevels
from vgmm_numpyro.support.arrays import Array
from vgmm_numpyro.support.diagonal import Diagonal, dense


def hyperprior(fit: Fitted) -> Prior:
    """Draw the fields that the fit learned, and return the `Prior` to give the other blocks.

    `fit.prior` was learned from the same rows under the built-in model, and would bias another.
    """
    require_fit("hyperprior", fit)
    return sample_prior(fit.prior, fit.learned)


def weights(prior: Prior, groups: Any = None, *, weight_covariates: Any = None) -> Array:
    """Draw `weights` (PRML 10.39), and return their logarithms, (K,).

    Weights that vary by group are (G, K), or given each row's group, (N, K). So are those
    that depend on covariates.
    """
    p, rows = _with_covariates(prior, groups, weight_covariates=weight_covariates)
    return model.sample_weights(p.weights, rows)


def components(prior: Prior, groups: Any = None, *, mean_covariates: Any = None) -> Any:
    """Draw each component's `precision` and `mean` (PRML 10.40), and return them as `Components`.

    Means that vary by group add `group_mean`, (G, K, D), or given each row's group, (N, K, D).
    Inside a plate, each of its members gets its own. For your own family, this draws and returns
    its parameter. Covariates add `slopes`, and make the means (N, K, D).
    """
    p, rows = _with_covariates(prior, groups, mean_covariates=mean_covariates)
    drawn = model.sample_components(p.components, rows)
    return jax.tree.map(dense, drawn, is_leaf=lambda part: isinstance(part, Diagonal))


def _with_covariates(prior: Prior, groups: Any, **one_kind: Any) -> tuple[Model, Observed]:
    p, rows = inputs(prior, groups=groups, **one_kind)
    require_covariates(
        rows.centred, {k: own for k, own in prior.covariates.items() if k in one_kind}
    )
    return p, rows


def likelihood(
    x: Any,
    log_weights: Array,
    components: Any,
    prior: Prior,
    sample_weight: Any = None,
    labels: Any = None,
    rows: int | None = None,
    *,
    errors: Any = None,
) -> None:
    """Draw each row's `assignment` (PRML 10.37), and observe `x` (10.38).

    `log_weights` is (K,) or (N, K), and need not be normalised. `prior` gives the rounding
    and the tails. If `x` is None, so many `rows` are simulated.
    """
    if isinstance(log_weights, Components):
        raise InputTypeError("likelihood takes the log weights first, and then the components")
    by_row = {"log_weights": (log_weights, 1)}
    if isinstance(components, WithLevels) != bool(getattr(prior, "levels", None)):
        raise InputTypeError(
            "a prior with categorical columns, and no other, needs the WithLevels that "
            "blocks.components returns; replace its `measured` to change the other columns"
        )
    if isinstance(components, tuple):
        components = Components(*map(floats, components))
        if (size := components.mean.shape[-2]) not in (1, np.shape(log_weights)[-1]):
            raise InputError(
                f"log_weights is {np.shape(log_weights)}, but there are {size} components"
            )
        by_row |= {"means": (components.mean, 2), "precisions": (components.precision, 3)}
    varying = {name: array for name, (array, axes) in by_row.items() if np.ndim(array) > axes}
    rows = row_count(x, rows, labels, sample_weight, errors, *varying.values())
    p, observed = inputs(prior, x, sample_weight, labels=labels, n_rows=rows, errors=errors)
    for name, array in varying.items():
        if np.shape(array)[: -by_row[name][1]] != (observed.n_rows,):
            raise InputError(
                f"there are {observed.n_rows} rows, but {len(array)} sets of {name}; "
                "pass groups, or covariates, for each row to the block that makes them, "
                "or index them by each row's group"
            )
    observed = observed._replace(size=np.shape(log_weights)[-1])
    model.observe(p.components, floats(log_weights), components, observed)


def marginal_likelihood(
    x: Any,
    log_weights: Array,
    components: Any,
    prior: Prior,
    sample_weight: Any = None,
    labels: Any = None,
    rows: int | None = None,
    *,
    errors: Any = None,
) -> None:
    """`likelihood` with the assignments summed out, and any gaps integrated out."""
    with summing_out():
        likelihood(x, log_weights, components, prior, sample_weight, labels, rows, errors=errors)


class Expected(NamedTuple):
    """Each component's expected log density, and each row's group."""

    density: Any
    group: Array

    def shifted(self, offset: Array) -> "Expected":
        """With each row's means moved by its own (N, K, D) offset."""
        return Expected(self.density.shifted(offset, self.group), jnp.arange(len(offset)))


def guide_weights(fit: Fitted, groups: Any = None, *, weight_covariates: Any = None) -> Array:
    """The guide for `weights`. It returns E[ln pi], in the shape that `weights` returns."""
    p, rows = _with_covariates(fit.prior, groups, weight_covariates=weight_covariates)
    guide.sample_weights(q := as_param_sites(fit.posterior.weights, p.weights))
    return rows.log_weights(q)


def guide_components(fit: Fitted, groups: Any = None) -> Expected:
    """The guide for `components`. Pass what it returns to `guide_assignments`."""
    if fit.posterior.group_means and groups is None:
        raise InputError("this fit's means vary by group, so guide_components needs groups")
    p, rows = inputs(fit.prior, groups=groups if fit.posterior.group_means else None)
    q = as_param_sites(fit.posterior.components, p.components, compose(fit.prior).components)
    guide.sample_components(q)
    return Expected(q.density(), rows.group)


def guide_assignments(
    x: Any,
    log_weights: Array,
    components: Expected,
    prior: Prior,
    sample_weight: Any = None,
    labels: Any = None,
    *,
    mean_covariates: Any = None,
    errors: Any = None,
) -> None:
    """The guide for `likelihood`. `log_weights` is their mean under the guide, (K,) or (N, K)."""
    if not isinstance(components, Expected):
        raise InputTypeError("guide_assignments takes the components that guide_components returns")
    p, rows = inputs(
        prior, x, sample_weight, labels=labels, mean_covariates=mean_covariates, errors=errors
    )
    require_covariates(rows.centred, p.components.covariates)
    guide.sample_assignments(log_weights, components.density, rows._replace(group=components.group))
