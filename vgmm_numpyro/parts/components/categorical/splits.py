"""Where to cut a component's rows in two, by their categories."""

from __future__ import annotations

import numpy as np

from vgmm_numpyro.data.levels import CODES
from vgmm_numpyro.data.table import Table
from vgmm_numpyro.support.arrays import Array, Bool, Float
from vgmm_numpyro.support.principal import principal_axes

_MOST_LEVELS, _AXES = 256, 3


def common_levels(table: Table) -> Float[Array, "M N"]:
    """Whether each row has each of the commonest levels. A gap has their frequencies."""
    levels, places = table.levels, table.levels.places(table.extras[CODES])
    weights = np.broadcast_to(table.copies, places.shape)
    counts = np.bincount(places[places >= 0], weights[places >= 0], len(levels))
    least = np.sort(counts)[-_MOST_LEVELS - 1] if len(counts) > _MOST_LEVELS else 0
    [kept] = np.nonzero(counts > least * (1 + 1e-9))
    own, frequencies = places[levels.owner[kept]], levels.normalised(counts + 1e-100)[kept]
    return np.where(own < 0, frequencies[:, None], own == kept[:, None])


def cuts_by_levels(has: Float[Array, "M N"], weight: Float[Array, " N"]) -> list[Bool[Array, " N"]]:
    """Across the first axes of a multiple correspondence analysis, along which columns agree."""
    frequencies = has @ weight / weight.sum()
    residuals = (has - frequencies[:, None]) / np.sqrt(frequencies + 1e-12)[:, None]
    scores = principal_axes(residuals * np.sqrt(weight), _AXES)[1] @ residuals
    # The side that is marked is the one with the longer tail, whatever sign the axis came with.
    scores *= np.sign(scores**3 @ weight)[:, None]
    cuts = [*(scores > 1e-9), *(scores > scores.max(1, keepdims=True, initial=0) / 2)]
    return [
        cut for cut in {cut.tobytes(): cut for cut in cuts}.values() if 0 < cut.sum() < len(cut)
    ]
