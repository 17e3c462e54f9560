"""Immutable records of arrays, which become pytrees once JAX is in use."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, TypeVar, dataclass_transform

import numpy as np
from wrapt import register_post_import_hook

from vgmm_numpyro.arrays import Array

T = TypeVar("T")

STATIC = {"static": True}
"""The metadata of a field that is not an array."""


@dataclass_transform(frozen_default=True, eq_default=False)
def value(cls: type[T]) -> type[T]:
    """Make a class a frozen dataclass, and a pytree as soon as anything imports JAX."""
    dataclasses.dataclass(frozen=True, eq=False)(cls)
    register_post_import_hook(lambda jax: jax.tree_util.register_dataclass(cls), "jax")
    return cls


def map_arrays(function: Callable[..., Array], first: T, *others: T) -> T:
    """`jax.tree.map` for values, without importing JAX."""
    if not dataclasses.is_dataclass(first):
        mapped: T = function(first, *others)
        return mapped
    fields: dict[str, Any] = {
        name: map_arrays(function, *(getattr(v, name) for v in (first, *others)))
        for name in _array_fields(first)
    }
    return dataclasses.replace(first, **fields)  # type: ignore[type-var]


def take(batch: T, index: Array) -> T:
    """Index the leading axis of every array in a value."""
    return map_arrays(lambda array: array[index], batch)


def reordered(batch: T, order: Array) -> T:
    """Give each member's components their own order, from the last axis of `order`."""
    index = (*np.indices(order.shape, sparse=True)[:-1], order)
    return map_arrays(lambda array: array[index], batch)


def stack(values: Sequence[T]) -> T:
    return map_arrays(lambda *arrays: np.stack(arrays), *values)


def concatenate(values: Sequence[T]) -> T:
    return map_arrays(lambda *arrays: np.concatenate(arrays), *values)


def copies(single: T, count: int) -> T:
    """A batch of one value."""
    return map_arrays(lambda array: np.broadcast_to(array, (count, *np.shape(array))), single)


def read_only(array: Any) -> Any:
    """A copy that cannot be written to."""
    copy = np.array(array)
    copy.flags.writeable = False
    return copy[()]


def flattened(**values: Any) -> dict[str, np.ndarray]:
    """The arrays in these values, under dotted names."""
    arrays: dict[str, np.ndarray] = {}
    for name, each in values.items():
        if dataclasses.is_dataclass(each):
            arrays |= flattened(**{f"{name}.{f}": getattr(each, f) for f in _array_fields(each)})
        else:
            arrays[name] = np.asarray(each)
    return arrays


def restored(like: T, arrays: Mapping[str, np.ndarray], name: str) -> T:
    """The inverse of `flattened`, given a value of the same types."""
    if not dataclasses.is_dataclass(like):
        return arrays[name]  # type: ignore[return-value]
    fields = {f: restored(getattr(like, f), arrays, f"{name}.{f}") for f in _array_fields(like)}
    return dataclasses.replace(like, **fields)  # type: ignore[type-var]


def section(arrays: Mapping[str, np.ndarray], name: str) -> dict[str, np.ndarray]:
    """The arrays under a dotted name, without it."""
    return {n[len(name) + 1 :]: array for n, array in arrays.items() if n.startswith(f"{name}.")}


def _array_fields(value: Any) -> list[str]:
    return [name for name in _dynamic_fields(value.__class__) if getattr(value, name) is not None]


@cache
def _dynamic_fields(cls: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(cls) if not field.metadata.get("static")]
