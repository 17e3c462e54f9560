"""Results in the form that the rows came in."""

from __future__ import annotations

from typing import Any

import numpy as np

from vgmm_numpyro.data.reading import is_frame
from vgmm_numpyro.data.table import Names


def like_input(x: Any, names: Names | None, values: np.ndarray, changed: Any = None) -> Any:
    """(N, D) `values` as an array, series or frame, with the index and column order of `x`.

    Given a mask of the `changed` columns, a frame keeps all its others as they are.
    """
    if not is_frame(x):
        return values[:, 0] if np.ndim(x) == 1 else values
    import narwhals

    given = narwhals.from_native(x, eager_only=True, allow_series=True)
    lone = isinstance(given, narwhals.Series)
    frame = given.to_frame() if isinstance(given, narwhals.Series) else given
    labels: list[Any] = frame.columns if lone or not names else list(names)
    if changed is None:
        frame = frame[:, [index for index, name in enumerate(frame.columns) if name in labels]]
    frame = frame.with_columns(
        narwhals.new_series(name, values[:, index], backend=frame.implementation)
        for index, name in enumerate(labels)
        if changed is None or changed[index]
    )
    if isinstance(given, narwhals.Series):
        return frame.get_column(labels[0]).alias(given.name).to_native()
    return frame.to_native()
