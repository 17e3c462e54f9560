"""Immutable records of arrays, which become pytrees once JAX is in use."""

import dataclasses
import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, dataclass_transform

import numpy as np

from vgmm_numpyro.arrays import Array

T = TypeVar("T")

STATIC = {"static": True}
"""The metadata of a field that is not an array."""

_unregistered: list[type] = []


@dataclass_transform(frozen_default=True, eq_default=False)
def value(cls: type[T]) -> type[T]:
    """Make a class a frozen dataclass and a future pytree."""
    _unregistered.append(cls)
    dataclasses.dataclass(frozen=True, eq=False)(cls)
    register_pytrees()
    return cls


def register_pytrees() -> None:
    """Tell JAX about the values, if something has imported it."""
    while _unregistered and "jax" in sys.modules:
        sys.modules["jax"].tree_util.register_dataclass(_unregistered.pop())


def map_arrays(function: Callable[..., Array], first: T, *others: T) -> T:
    """`jax.tree.map` for values, without importing JAX."""
    if not dataclasses.is_dataclass(first):
        mapped: T = function(first, *others)
        return mapped
    fields: dict[str, Any] = {
        field.name: map_arrays(function, *(getattr(v, field.name) for v in (first, *others)))
        for field in dataclasses.fields(first)
        if not field.metadata.get("static") and getattr(first, field.name) is not None
    }
    return dataclasses.replace(first, **fields)  # type: ignore[type-var]


def take(batch: T, index: Array) -> T:
    """Index the leading axis of every array in a value."""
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
