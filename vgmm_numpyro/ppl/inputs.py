"""The arguments of the model and guide, checked and as JAX arrays."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from vgmm_numpyro.data.annotations import checked_groups, require_annotations
from vgmm_numpyro.data.arguments import checked_weights, whole_number
from vgmm_numpyro.data.categories import Categories
from vgmm_numpyro.data.extras import (
    given_extras,
    require_covariates,
)
from vgmm_numpyro.data.gaps import gap_columns
from vgmm_numpyro.data.levels import CODES
from vgmm_numpyro.data.reading import as_table
from vgmm_numpyro.data.table import (
    ERRORS,
    UNKNOWN,
    Rows,
    Table,
    allowed_components,
    class_numbers,
    rounding_noise,
)
from vgmm_numpyro.distributions.covariance import FORMS
from vgmm_numpyro.errors import InputError
from vgmm_numpyro.parts.compose import compose, origins
from vgmm_numpyro.parts.interfaces import Weights
from vgmm_numpyro.parts.model import Model
from vgmm_numpyro.parts.prior import Prior
from vgmm_numpyro.parts.prior_checks import checked_prior, in_full_shapes
from vgmm_numpyro.ppl.columns import as_numbers, floats, is_traced, read_extras
from vgmm_numpyro.support.arrays import Array
from vgmm_numpyro.support.values import map_arrays

# NumPyro's test for positive definiteness rejects sound matrices whose columns differ in unit.
UNCHECKED: dict[str, Any] = {"validate_args": False}
_NEVER = -1e30  # Enumeration multiplies a log probability by its probability, and -inf * 0 is NaN.


class Components(NamedTuple):
    """The Gaussians that rows are drawn from."""

    mean: Array
    """(K, D), or (N, K, D) if each row has its own."""
    precision: Array
    """(K, D, D), or (N, K, D, D) if each row has its own."""


class Observed(NamedTuple):
    """What the sites need to know of the rows. A block that was not given one of these has None."""

    size: int
    """K."""
    n_groups: int
    noise: Array
    """The variance of each value within its rounding step."""
    x: Array = None
    """None if the rows are to be simulated."""
    n_rows: int = 0
    has_gaps: bool = False
    weight: Array = None
    group: Array = None
    label_terms: Array = None
    """ln p(label | component), (N, K)."""
    extras: Any = None
    """As in `Rows`."""
    centred: Any = None
    """The covariates less their centre, by keyword, (N, P)."""
    whole: Array = None
    """What the site `x` observes: x, with any categories among its columns, as numbers."""

    @property
    def for_densities(self) -> Rows:
        gaps = gap_columns(jnp.isnan(self.x), self.x.shape[1]) if self.has_gaps else None
        return Rows(self.x.T, self.group, gaps, self.noise, extras=self.extras)

    def by_row(self, by_group: Array) -> Array:
        """Each row's entry, if the groups were given. A row of no known group gets NaN."""
        return (
            by_group
            if self.group is None
            else jnp.asarray(by_group).at[self.group].get(mode="fill")
        )

    def log_weights(self, posterior: Weights) -> Array:
        """E[ln pi], for each row if they vary. A gate's normaliser is left out."""
        logs = self.by_row(posterior.expected_log) if posterior.by_group else posterior.expected_log
        gate = posterior.gate()
        return logs + (gate.slopes @ gate.features(self.extras)).T if gate else logs


def checked_inputs(
    x: Any,
    prior: Prior,
    weight: Any,
    groups: Any,
    labels: Any,
    extras: Mapping[str, Any],
    n_rows: int | None = None,
) -> tuple[Model, Observed]:
    """`inputs`, for a whole model, which needs the groups, labels and extras that were fitted."""
    n_rows = row_count(x, n_rows, groups, labels, weight, *filter(np.ndim, extras.values()))
    found = inputs(prior, x, weight, groups, labels, n_rows, **extras)
    require_covariates(found[1].centred, prior.covariates)
    require_annotations("groups", prior.groups, groups)
    if x is not None or labels is not None:
        require_annotations("labels", prior.classes, labels)
    return found


def row_count(x: Any, n_rows: int | None, *by_row: Any) -> int | None:
    """How many rows to simulate: those asked for, or as many as something is given for."""
    if n_rows is not None:
        return whole_number("rows", n_rows, 1)
    lengths = [len(each) for each in by_row if each is not None]
    if x is None and not lengths:
        raise InputError("x is None, so pass rows=n to say how many rows to simulate")
    return lengths[0] if x is None else None


def inputs(
    prior: Prior,
    x: Any = None,
    weight: Any = None,
    groups: Any = None,
    labels: Any = None,
    n_rows: int | None = None,
    **extras: Any,
) -> tuple[Model, Observed]:
    """The prior as a model, and the rows, in JAX's current float type."""
    has_gaps, whole, codes, levels = False, None, {}, getattr(prior, "levels", None)
    if x is not None:
        x = given_x = as_numbers(x, levels) if levels else x
        has_gaps = prior.missing if is_traced(x) else as_table(x).has_gaps
        x = floats(x if isinstance(x, jax.Array) else as_table(x).values)
        x = whole = x[:, None] if x.ndim == 1 else x
        if levels:
            x, given_x = x[:, levels.measured], given_x.reshape(x.shape)[:, levels.measured]
            has_gaps = prior.missing if is_traced(given_x) else bool(np.isnan(given_x).any())
            places = levels.summed(levels.matches(whole) * jnp.arange(1.0, len(levels) + 1)) - 1
            codes = {CODES: places.T.astype(int)}
        if n_rows not in (None, len(x)):
            raise InputError(f"rows={n_rows}, but x has {len(x)}; pass x=None to simulate")
        if np.shape(getattr(prior, "resolution", 0)) not in ((), x.shape[1:]):
            raise InputError(
                f"x has the shape {x.shape}, but the prior is for rows of "
                f"{len(prior.resolution)} columns"
            )
        n_rows = len(x)
    if groups is not None and n_rows not in (None, len(groups)):
        raise InputError(f"groups needs one name for each of {n_rows} rows, but has {len(groups)}")
    prior = _complete(prior, None if x is None else x.shape[1])
    found, centred = read_extras(
        given_extras(extras), prior, None if x is None else given_x, n_rows
    )
    return compose(prior), Observed(
        len(prior.concentration),
        len(prior.groups),
        rounding_noise(prior.resolution),
        x,
        n_rows or 0,
        has_gaps,
        None if x is None else _discounted(weight, prior, len(x)),
        None if groups is None or not prior.groups else _group_numbers(groups, prior),
        None if labels is None or not prior.classes else _label_terms(labels, prior, n_rows or 0),
        found | codes,
        centred,
        whole,
    )


def _discounted(weight: Any, prior: Prior, n_rows: int) -> Array:
    if weight is not None and not isinstance(weight, jax.Array):
        weight = checked_weights(weight, n_rows)
    if prior.design_effect in (None, 1):
        return weight
    return (jnp.ones(n_rows) if weight is None else weight) / prior.design_effect


def _complete(prior: Prior, columns: int | None) -> Prior:
    if not isinstance(prior, Prior) or origins(prior).keys() - {*prior.given(), "resolution"}:
        raise InputError("the model and guide need a vg.Prior with every field; fit.prior is one")
    if np.ndim(prior.concentration) != 1:
        raise InputError("the model and guide need a concentration for each component, to know K")
    sizes = (
        size for part in (prior.mean, prior.scale, prior.resolution) for size in np.shape(part)
    )
    columns, size = (
        max(sizes, default=1) if columns is None else columns,
        np.size(prior.concentration),
    )
    prior = replace(
        prior, resolution=np.zeros(columns) if prior.resolution is None else prior.resolution
    )
    if not any(map(is_traced, jax.tree.leaves(prior))):
        prior = checked_prior(prior, size, columns)
    fields = in_full_shapes(map_arrays(floats, prior.given()), size, columns, prior)
    # The resolution stays as it is, so that the model can see that it is zero, even under `jit`.
    fields["resolution"] = prior.resolution * np.ones(columns)
    if "scale" in fields:
        fields["scale"] = FORMS[prior.covariance].stored(fields["scale"])
    return prior.changed(fields)


def _group_numbers(groups: Any, prior: Prior) -> Array:
    """Each row's place in `prior.groups`. A traced stranger cannot be refused, so it gets G."""
    if is_traced(groups):
        names = jnp.asarray(prior.groups)
        places = jnp.searchsorted(names, groups)
        return jnp.where(names[places] == groups, places, len(names))
    return checked_groups(groups, len(groups)).among(prior.groups, "groups", strict=True)


def _label_terms(labels: Any, prior: Prior, n_rows: int) -> Array:
    if is_traced(labels):
        matches = labels[:, None] == np.array(prior.classes, float)
        label: Array = jnp.where(matches.any(1), matches.argmax(1), UNKNOWN)
    else:
        label = Categories.of("labels", labels, n_rows).among(prior.classes, "labels", strict=True)
    return jnp.where(allowed_components(label, class_numbers(prior.classes)).T, 0, _NEVER)


def traceable(table: Table, prior: Prior) -> tuple[Prior, dict[str, Array]]:
    """The prior and the model's other keywords for a scaled table, with numbers for all names."""
    classes = tuple(None if k == UNKNOWN else k for k in class_numbers(prior.classes).tolist())
    prior = replace(prior, groups=tuple(range(len(prior.groups))), classes=classes)
    prior = replace(prior, design_effect=1.0)  # The table's weights are discounted already.
    rows = {"x": table.scaled().T, "sample_weight": table.weights, "groups": table.group}
    labels = None if table.label is None else np.where(table.label == UNKNOWN, np.nan, table.label)
    rows |= {keyword: each for keyword, each in table.extras.items() if keyword != CODES}
    if levels := table.levels:
        prior = replace(prior, levels=levels.numbered())
        rows["x"] = levels.as_numbers(rows["x"], levels.places(table.extras[CODES]).T)
    if ERRORS in rows:
        scaled = table.scaled_extras()[ERRORS]
        rows[ERRORS] = np.sqrt(scaled).T if scaled.ndim == 2 else np.moveaxis(scaled, -1, 0)
    return prior, rows | {"labels": labels}
