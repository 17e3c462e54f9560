"""Immutable records of arrays, which become pytrees once JAX is in use."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, dataclass_transform

import numpy as np
from wrapt import register_post_import_hook

from vgmm_numpyro.support.arrays import Array

_HOLDS_ARRAYS: dict[type, dict[str, bool]] = {}

STATIC = {"static": True}
"""The metadata of a field that is not an array."""


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(dataclasses.field,))
def value[T](cls: type[T]) -> type[T]:
    """Make a class a frozen dataclass, and a pytree as soon as anything imports JAX."""
    fields = dataclasses.fields(dataclasses.dataclass(frozen=True, eq=False)(cls))  # type: ignore[arg-type]
    _HOLDS_ARRAYS[cls] = {field.name: not field.metadata for field in fields}
    register_post_import_hook(lambda jax: jax.tree_util.register_dataclass(cls), "jax")
    return cls


def map_arrays(function: Callable[..., Array], first: Any, *others: Any) -> Any:
    """`jax.tree.map` for values and dicts, since a small fit must not wait for JAX's import."""
    if (fields := _HOLDS_ARRAYS.get(type(first))) is not None:
        mapped = object.__new__(type(first))  # A frozen dataclass's own constructor is slow.
        new, old = vars(mapped), vars(first)
        for name, holds_arrays in fields.items():
            new[name] = own = old[name]
            if holds_arrays and own is not None:
                rest = others and [getattr(other, name) for other in others]
                is_leaf = type(own) is np.ndarray  # Most are, and it saves a call.
                new[name] = function(own, *rest) if is_leaf else map_arrays(function, own, *rest)
        return mapped
    if type(first) is dict:
        return {n: map_arrays(function, first[n], *(d[n] for d in others)) for n in first}
    return None if first is None else function(first, *others)


def changed[T](base: T, **fields: Any) -> T:
    """`dataclasses.replace` for a value, in a fifth of the time. Inner loops call it often."""
    copy, old = object.__new__(type(base)), vars(base)
    vars(copy).update({name: old[name] for name in _HOLDS_ARRAYS[type(base)]}, **fields)
    return copy


def extended[T](base: Any, kind: Callable[..., T], **more: Any) -> T:
    """A value as one of a subclass, which may have more fields."""
    return kind(**{name: getattr(base, name) for name in _HOLDS_ARRAYS[type(base)]} | more)


def take[T](batch: T, index: Array) -> T:
    """Index the leading axis of every array in a value."""
    return map_arrays(lambda array: array[index], batch)


def reordered[T](batch: T, order: Array) -> T:
    """Give each member's components their own order, from the last axis of `order`."""
    index = (*np.indices(order.shape, sparse=True)[:-1], order)
    return map_arrays(lambda array: array[index], batch)


def stack[T](values: Sequence[T]) -> T:
    return map_arrays(lambda *arrays: np.array(arrays), *values)


def concatenate[T](values: Sequence[T]) -> T:
    return map_arrays(lambda *arrays: np.concatenate(arrays), *values)


def joined[T](batches: Iterable[T], count: int) -> T:
    """`concatenate` for batches that hold `count` members in all, with no second copy of them."""
    whole, start = None, 0
    for batch in batches:
        if whole is None:
            whole = map_arrays(lambda a: np.empty((count, *a.shape[1:]), a.dtype), batch)
            targets = flattened(whole, "")
        size = 0
        for name, array in flattened(batch, "").items():
            targets[name][start : start + (size := len(array))] = array
        start += size
    return whole  # type: ignore[return-value]


def collected[T](members: Iterable[T], count: int) -> T:
    """`stack` for so many members, with no second copy of them."""
    return joined((map_arrays(lambda a: np.asarray(a)[None], each) for each in members), count)


def copies[T](single: T, count: int) -> T:
    """A batch of one value."""
    if count == 1:  # The usual case, in a tenth of the time.
        return map_arrays(lambda array: np.asarray(array)[None], single)
    return map_arrays(lambda array: np.broadcast_to(array, (count, *np.shape(array))), single)


def for_each_member(by_member: Array, array: Array) -> Array:
    """One number for each member of a batch, shaped to broadcast against one of its arrays."""
    return np.reshape(by_member, np.shape(by_member) + (1,) * (np.ndim(array) - np.ndim(by_member)))


def chosen[T](first_wins: Array, first: T, second: T) -> T:
    """Each member from one batch or the other."""
    return map_arrays(lambda a, b: np.where(for_each_member(first_wins, a), a, b), first, second)


def without_repeats(array: Array) -> np.ndarray:
    """An array less its broadcasting: each axis that only repeats has length 1."""
    array = np.asarray(array)
    return array[(*(slice(None if stride else 1) for stride in array.strides), ...)]


def read_only(array: Array) -> Any:
    """A copy that cannot be written to."""
    array = np.asarray(array)
    (copy := without_repeats(array).copy()).flags.writeable = False
    return (copy if copy.shape == array.shape else np.broadcast_to(copy, array.shape))[()]


def flattened(tree: Any, name: str) -> dict[str, Array]:
    """The arrays in a value or dict, under dotted names."""
    if (children := _children(tree)) is None:
        return {name: tree}
    return {k: v for n, each in children.items() for k, v in flattened(each, f"{name}.{n}").items()}


def restored(like: Any, arrays: Mapping[str, Array], name: str) -> Any:
    """The inverse of `flattened`, given a value of the same types."""
    names = iter(flattened(like, name))
    return map_arrays(lambda _: arrays[next(names)], like)


def _children(tree: Any) -> dict[str, Any] | None:
    if (fields := _HOLDS_ARRAYS.get(type(tree))) is not None:
        tree = {name: getattr(tree, name) for name in fields if fields[name]}
    return {n: each for n, each in tree.items() if each is not None} if type(tree) is dict else None
