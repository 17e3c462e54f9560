"""The names of columns, groups and classes in JSON's terms, to save them or send them."""

import datetime
from collections.abc import Hashable
from typing import Any

import numpy as np

from vgmm_numpyro.errors import InputTypeError

_TIMES: dict[str, Any] = {kind: getattr(datetime, kind) for kind in ("datetime", "date", "time")}


def to_json(name: Hashable) -> Any:
    """A name, or a tuple of them, in JSON's terms."""
    name = name.item() if isinstance(name, np.generic) else name
    if name is None or isinstance(name, str | int | float):
        return name
    if isinstance(name, tuple):
        return [to_json(part) for part in name]
    for tag, kind in _TIMES.items():
        if isinstance(name, kind):
            return {tag: name.isoformat()}
    import pandas

    if isinstance(name, pandas.Interval):
        return {"interval": to_json((name.left, name.right, name.closed))}
    if isinstance(name, pandas.Period):
        return {"period": to_json((name.start_time, name.freqstr))}
    raise InputTypeError(
        f"the name {name!r} cannot be saved; fit with text, numbers, dates or tuples of those"
    )


def from_json(spelled: Any) -> Any:
    if isinstance(spelled, dict):
        [(tag, text)] = spelled.items()
        if tag in _TIMES:
            return _TIMES[tag].fromisoformat(text)
        import pandas

        parts = (
            pandas.Timestamp(p) if isinstance(p, datetime.datetime) else p for p in from_json(text)
        )
        return {"interval": pandas.Interval, "period": pandas.Period}[tag](*parts)
    return tuple(map(from_json, spelled)) if isinstance(spelled, list) else spelled
