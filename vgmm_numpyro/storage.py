"""Saved fits. docs/saving.md describes the format."""

from __future__ import annotations

import datetime
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from vgmm_numpyro import archive
from vgmm_numpyro.data.prior_checks import checked_prior
from vgmm_numpyro.errors import InputError, InputTypeError
from vgmm_numpyro.fitted import Fitted
from vgmm_numpyro.mixture.prior import COMPONENT_FIELDS, Prior
from vgmm_numpyro.mixture.summary import Summary
from vgmm_numpyro.values import flattened, restored

KIND, VERSION = "vgmm_numpyro fit", 1

_PLAIN = ("elbo", "converged", "n_iter", "n_rows", "tol", "dtype")
_SETS = ("learned", "estimated")
_TIMES: dict[str, Any] = {
    "datetime": datetime.datetime,
    "date": datetime.date,
    "time": datetime.time,
}


def write(fit: Fitted, path: archive.PathLike) -> None:
    prior = fit.prior
    header = {name: getattr(fit, name) for name in _PLAIN}
    header |= {name: sorted(getattr(fit, name)) for name in _SETS}
    header |= {name: getattr(prior, name) for name in ("process", "covariance", "vary", "missing")}
    names = {"columns": fit.columns, "groups": prior.groups, "classes": prior.classes}
    header |= {key: _spelled(each) for key, each in names.items()}
    header["scores"] = list(fit.scores.items())
    arrays = flattened(prior=prior, posterior=fit.posterior, summary=fit.summary)
    arrays |= {} if fit.missed is None else {"missed": fit.missed}
    archive.write(path, KIND, VERSION, header, arrays | {"elbo_trace": fit.elbo_trace})


def read(path: archive.PathLike) -> Fitted:
    with archive.reading(path, KIND, VERSION) as (header, arrays):
        prior = replace(
            Prior(),
            **{name: header[name] for name in ("process", "covariance", "missing")},
            **{name: _name(header[name]) for name in ("vary", "groups", "classes")},
        )
        fields = ("concentration", *COMPONENT_FIELDS, "resolution", *prior.pooling_fields)
        prior = prior.changed({name: arrays[f"prior.{name}"] for name in fields})
        summary = _summary(arrays, len(prior.groups))
        checked_prior(prior, *summary.mean.shape)
        blank = prior.belief().updated(summary.scaled(0))
        for name, array in flattened(posterior=blank).items():
            if arrays[name].shape != array.shape or not np.isfinite(arrays[name]).all():
                raise InputError(f"{name} does not suit the rest")
        return Fitted(
            prior=prior,
            posterior=restored(blank, arrays, "posterior"),
            summary=summary,
            elbo_trace=arrays["elbo_trace"],
            missed=arrays["missed"] if prior.missing else None,
            scores=dict(header["scores"]),
            columns=_name(header["columns"]),
            learned=frozenset(header["learned"]),
            estimated=frozenset(header["estimated"]),
            **{name: header[name] for name in _PLAIN},
        )


def _summary(arrays: archive.Contents, groups: int) -> Summary:
    if arrays["summary.mean"].ndim != 2:
        raise InputError("summary.mean is not a matrix")
    size, columns = arrays["summary.mean"].shape
    shapes = {"count": (), "mean": (columns,), "scatter": (columns, columns), "entropy": ()}
    shapes |= {"group_count": (groups,), "group_mean": (groups, columns)} if groups else {}
    for name, shape in shapes.items():
        if arrays[f"summary.{name}"].shape != (size, *shape):
            raise InputError(f"summary.{name} does not suit the rest")
    return Summary(**{name: arrays[f"summary.{name}"] for name in shapes})


def _spelled(name: Hashable) -> Any:
    """A name, or a tuple of them, in JSON's terms."""
    name = name.item() if isinstance(name, np.generic) else name
    if name is None or isinstance(name, str | int | float):
        return name
    if isinstance(name, tuple):
        return [_spelled(part) for part in name]
    for tag, kind in _TIMES.items():
        if isinstance(name, kind):
            return {tag: name.isoformat()}
    import pandas

    if isinstance(name, pandas.Interval):
        return {"interval": _spelled((name.left, name.right, name.closed))}
    if isinstance(name, pandas.Period):
        return {"period": _spelled((name.start_time, name.freqstr))}
    raise InputTypeError(
        f"the name {name!r} cannot be saved; fit with text, numbers, dates or tuples of those"
    )


def _name(spelled: Any) -> Any:
    if isinstance(spelled, dict):
        [(tag, text)] = spelled.items()
        if tag in _TIMES:
            return _TIMES[tag].fromisoformat(text)
        import pandas

        parts = (
            pandas.Timestamp(p) if isinstance(p, datetime.datetime) else p for p in _name(text)
        )
        return {"interval": pandas.Interval, "period": pandas.Period}[tag](*parts)
    return tuple(map(_name, spelled)) if isinstance(spelled, list) else spelled
