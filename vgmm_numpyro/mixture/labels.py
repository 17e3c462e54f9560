"""Labels, as limits on which components a row may belong to."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

import numpy as np
from jaxtyping import Bool, Int

from vgmm_numpyro.arrays import Array

_ANY_SLOT = (0, np.iinfo(np.int32).max)


def slot_ranges(classes: Sequence[Hashable]) -> tuple[tuple[Hashable, ...], Int[Array, "C+1 2"]]:
    """The distinct classes, and the start and stop of each one's slots. Last comes "unknown"."""
    names = tuple(dict.fromkeys(name for name in classes if name is not None))
    ranges = [(classes.index(name), classes.index(name) + classes.count(name)) for name in names]
    return names, np.array([*ranges, _ANY_SLOT], dtype=np.int32)


def unlabelled(slots: Int[Array, "N 2"]) -> Bool[Array, " N"]:
    return slots[:, 1] == _ANY_SLOT[1]


def allowed(slots: Int[Array, "N 2"], components: int) -> Bool[Array, "K N"]:
    slot = np.arange(components)[:, None]
    return (slots[:, 0] <= slot) & (slots[:, 1] > slot)
