"""The arguments of the model and guide, as JAX arrays."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from vgmm_numpyro.arrays import Array
from vgmm_numpyro.data.annotations import checked_groups, label_slots, require_annotations
from vgmm_numpyro.data.categories import Categories
from vgmm_numpyro.data.prior_checks import checked_prior, in_full_shapes
from vgmm_numpyro.data.reading import as_table
from vgmm_numpyro.data.source import Source
from vgmm_numpyro.errors import InputError
from vgmm_numpyro.mixture.labels import allowed, slot_ranges, unlabelled
from vgmm_numpyro.mixture.prior import COMPONENT_FIELDS, Prior

_NEVER = -1e30  # Enumeration multiplies a log probability by its probability, and -inf * 0 is NaN.


def row_array(x: Any) -> Array:
    """(N, D), in JAX's current float type."""
    rows = _floats(x if isinstance(x, jax.Array) else as_table(x).values)
    return rows[:, None] if rows.ndim == 1 else rows


def may_have_gaps(x: Any, prior: Prior) -> bool:
    return prior.missing if _traced(x) else as_table(x).has_gaps


def model_prior(x: Any, prior: Prior, groups: Any, labels: Any) -> Prior:
    """The complete prior, if these arguments suit it."""
    n_rows, columns = row_array(x).shape
    prior = prior_arrays(prior, columns)
    require_annotations(prior, groups, labels)
    if groups is not None and len(groups) != n_rows:
        raise InputError(f"groups needs one name for each of {n_rows} rows, but has {len(groups)}")
    return prior


def prior_arrays(prior: Prior, columns: int | None = None) -> Prior:
    whole = isinstance(prior, Prior) and prior.given().keys() >= {
        *COMPONENT_FIELDS,
        *prior.pooling_fields,
    }
    if not whole:
        raise InputError("the model and guide need a vg.Prior with every field; fit.prior is one")
    if np.ndim(prior.concentration) != 1:
        raise InputError("the model and guide need a concentration for each component, to know K")
    sizes = (
        size for part in (prior.mean, prior.scale, prior.resolution) for size in np.shape(part)
    )
    columns, components = columns or max(sizes, default=1), np.size(prior.concentration)
    resolution = np.zeros(columns) if prior.resolution is None else prior.resolution
    prior = replace(prior, resolution=resolution)
    if not any(map(_traced, jax.tree.leaves(prior))):
        prior = checked_prior(prior, components, columns)
    floats = {name: _floats(array) for name, array in prior.given().items()}
    # The resolution stays as it is, so that the model can see that it is zero, even under `jit`.
    return replace(
        prior.changed(in_full_shapes(floats, components, columns)),
        resolution=prior.resolution * np.ones(columns),
    )


def group_numbers(groups: Any, prior: Prior) -> Array:
    """Each row's place in `prior.groups`. A traced stranger cannot be refused, so it gets G."""
    if _traced(groups):
        names = jnp.asarray(prior.groups)
        places = jnp.searchsorted(names, groups)
        return jnp.where(names[places] == groups, places, len(names))
    return checked_groups(groups, len(groups)).among(prior.groups, "groups", strict=True)


def label_terms(labels: Any, prior: Prior, n_rows: int) -> Array:
    """ln p(label | component), (N, K)."""
    if _traced(labels):
        names, ranges = slot_ranges(prior.classes)
        matches = labels[:, None] == np.array(names)
        slots: Array = jnp.asarray(ranges)[jnp.where(matches.any(1), matches.argmax(1), -1)]
    else:
        slots = label_slots(Categories.of("labels", labels, n_rows), prior)
    return jnp.where(allowed(slots, len(prior.classes)).T, 0, _NEVER)


def numbered(prior: Prior) -> Prior:
    """The prior for `row_arguments`, whose groups and classes are numbers that JAX can trace."""
    classes = [None if name is None else prior.classes.index(name) for name in prior.classes]
    return replace(prior, groups=tuple(range(len(prior.groups))), classes=tuple(classes))


def row_arguments(source: Source, index: slice = slice(None)) -> dict[str, Array]:
    """The model's keywords for some scaled rows."""
    table = source.table.picked(index)
    slots = table.slots
    labels = None if slots is None else np.where(unlabelled(slots), np.nan, slots[:, 0])
    x = source.part(index)[0].T
    return {"x": x, "sample_weight": table.weights, "groups": table.group, "labels": labels}


def _traced(array: Any) -> bool:
    return isinstance(array, jax.core.Tracer)


def _floats(array: Any) -> Array:
    return jnp.asarray(array, dtype=jnp.result_type(float))
