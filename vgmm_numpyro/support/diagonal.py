"""Diagonal matrices that store only their diagonals."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from vgmm_numpyro.support.arrays import Array, Float, namespace
from vgmm_numpyro.support.values import value


@value
class Diagonal:
    """Acts as a (..., D, D) array. A result that must be diagonal is a `Diagonal` too.

    So one formula serves full and diagonal covariances, and costs the second no D x D memory.
    """

    entries: Float[Array, "... D"]
    __array_priority__ = 100  # So that `array @ diagonal` comes here.

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.entries.shape, self.entries.shape[-1])

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def mT(self) -> Diagonal:
        return self

    def __matmul__(self, other: Array) -> Array:
        if isinstance(other, Diagonal):
            return self * other
        return self.entries * other if other.ndim == 1 else self.entries[..., None] * other

    def __rmatmul__(self, other: Array) -> Array:
        return other * (self.entries if other.ndim == 1 else self.entries[..., None, :])

    def __mul__(self, other: Array) -> Diagonal:
        return Diagonal(self.entries * _facing_diagonal(other))

    def __truediv__(self, other: Array) -> Diagonal:
        return Diagonal(self.entries / _facing_diagonal(other))

    def __add__(self, other: Array) -> Array:
        if isinstance(other, Diagonal):
            return Diagonal(self.entries + other.entries)
        return other + dense(self)

    def __sub__(self, other: Array) -> Array:
        return self + -1 * other

    def __rsub__(self, other: Array) -> Array:
        return other - dense(self)

    __rmul__, __radd__ = __mul__, __add__

    def __getitem__(self, index: Any) -> Array:
        among_matrices = index is None or (self.entries.ndim > 1 and type(index) is not tuple)
        return Diagonal(self.entries[index]) if among_matrices else dense(self)[index]

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(dense(self), dtype)

    def __getattr__(self, name: str) -> Any:
        """Whatever else an array has comes from the whole matrices."""
        if name.startswith("_") or name == "entries":
            raise AttributeError(name)
        return getattr(dense(self), name)


def _on_whole_matrices(name: str) -> Callable[..., Array]:
    return lambda self, *others: getattr(dense(self), name)(*map(dense, others))


# Python looks operators up on the class, where `__getattr__` does not reach.
for _name in ("neg", "abs", "pow", "rtruediv", "eq", "ne", "lt", "le", "gt", "ge"):
    setattr(Diagonal, f"__{_name}__", _on_whole_matrices(f"__{_name}__"))


def if_diagonal(shortcut: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Give a function of a matrix this shortcut, which takes a `Diagonal`'s entries instead."""

    def decorated(function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def either(matrix: Array, *others: Any) -> Any:
            if type(matrix) is Diagonal:
                return shortcut(matrix.entries, *others)
            return function(matrix, *others)

        return either

    return decorated


def dense(matrix: Array) -> Array:
    """The whole matrices, as a plain array."""
    if not isinstance(matrix, Diagonal):
        return matrix
    entries = matrix.entries
    if type(entries) is not np.ndarray:
        return namespace(entries).where(
            np.eye(entries.shape[-1], dtype=bool), entries[..., None], 0
        )
    whole = np.zeros((*entries.shape[:-1], entries.shape[-1] ** 2), entries.dtype)
    whole[..., :: entries.shape[-1] + 1] = entries
    return whole.reshape(matrix.shape)


def _facing_diagonal(other: Array) -> Array:
    """The entries of `other` that meet the diagonal when it is broadcast."""
    if isinstance(other, Diagonal):
        return other.entries
    if getattr(other, "ndim", 0) < 2:
        return other
    if 1 in other.shape[-2:]:
        return other.reshape(*other.shape[:-2], -1)
    return other.diagonal(0, -2, -1)
