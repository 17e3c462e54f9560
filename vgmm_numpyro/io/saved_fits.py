"""Saved fits. docs/saving.md describes the format."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from vgmm_numpyro.data.covariates import Covariates
from vgmm_numpyro.data.extras import COVARIATES
from vgmm_numpyro.data.levels import Levels
from vgmm_numpyro.data.names import from_json, to_json
from vgmm_numpyro.distributions.covariance import FORMS
from vgmm_numpyro.errors import InputError
from vgmm_numpyro.parts.compose import compose, origins
from vgmm_numpyro.parts.family import Family
from vgmm_numpyro.parts.prior import Prior
from vgmm_numpyro.parts.prior_checks import checked_prior, require_known_parts
from vgmm_numpyro.support import archive
from vgmm_numpyro.support.values import flattened, restored, without_repeats

KIND, VERSION = "vgmm_numpyro fit", 2

_PLAIN = ("elbo", "converged", "n_iter", "n_rows", "tol", "dtype")
_OF_LEVELS = ("names", "flags", "library", "weights")
_SETS = ("learned", "estimated")
_OF_THE_PRIOR = ("process", "covariance", "tails", "missing", "vary", "groups", "classes")


def write(fit: Mapping[str, Any], path: archive.PathLike) -> None:
    """`fit` holds the fields of a `Fit`."""
    prior, header = fit["prior"], {name: fit[name] for name in _PLAIN}
    header |= {name: sorted(fit[name]) for name in _SETS}
    header |= {name: to_json(getattr(prior, name)) for name in _OF_THE_PRIOR}
    header |= {"columns": to_json(fit["columns"]), "scores": list(fit["scores"].items())}
    header |= {"design_effect": prior.design_effect, "cut": fit["cut"]}
    if prior.levels:
        header["levels"] = {name: to_json(getattr(prior.levels, name)) for name in _OF_LEVELS}
    header |= {"errors": prior.errors, "max_rank": prior.max_rank}
    for keyword, own in prior.covariates.items():
        header[keyword] = vars(own) | {"names": to_json(own.names)}
    header["family"] = prior.family and type(prior.family).__name__
    arrays = {"elbo_trace": fit["elbo_trace"]} | flattened(prior, "prior")
    for name in ("posterior", "summary", *["missed"] * prior.missing):
        arrays |= flattened(fit[name], name)
    arrays = {n: without_repeats(a) if n.startswith("posterior.") else a for n, a in arrays.items()}
    archive.write(path, KIND, VERSION, header, arrays)


def read(path: archive.PathLike, family: Family | None) -> dict[str, Any]:
    """The fields of a `Fit`."""
    require_known_parts(Prior(family=family))
    with archive.reading(path, KIND, VERSION) as (header, arrays):
        if header["version"] == 1:
            _upgrade_from_version_1(header, arrays)
        needed = header["family"]
        if needed == (family and type(family).__name__):
            return _fields(header, arrays, family)
    cause = f"pass family={needed}(...)" if needed else "it takes no family"
    raise InputError(f"{path} holds a fit of {needed or 'built-in'} components; {cause}")


def _fields(
    header: archive.Contents, arrays: archive.Contents, family: Family | None
) -> dict[str, Any]:
    prior = Prior(family=family, **{name: from_json(header[name]) for name in _OF_THE_PRIOR})
    prior = replace(prior, design_effect=header.get("design_effect", 1.0))
    prior = replace(
        prior, **{name: header[name] for name in header.keys() & {"errors", "max_rank"}}
    )
    if "levels" in header:
        own = archive.Contents(header["levels"])
        prior = replace(prior, levels=Levels(*(from_json(own[name]) for name in _OF_LEVELS)))
    for keyword in header.keys() & COVARIATES:
        own = archive.Contents(header[keyword])
        read = Covariates.of(from_json(own["names"]), own["centre"], own["whitening"])
        prior = prior.changed({keyword: read})
    require_known_parts(prior)
    diagonal = (
        {"prior.scale": arrays["prior.scale.entries"]} if "prior.scale.entries" in arrays else {}
    )
    prior = prior.changed(
        {n: archive.Contents(arrays | diagonal)[f"prior.{n}"] for n in origins(prior)}
    )
    size, columns, groups = prior.concentration.size, prior.resolution.size, len(prior.groups)
    model = compose(prior := checked_prior(prior, size, columns))
    summary = model.empty_summary(size, columns, groups)
    missed = np.zeros((size, max(groups, 1), columns)) if prior.missing else None
    blanks = {"summary": summary, "posterior": model.updated(summary), "missed": missed}
    return {
        "prior": prior,
        "elbo_trace": arrays["elbo_trace"],
        "cut": header.get("cut"),
        "scores": dict(header["scores"]),
        "columns": from_json(header["columns"]),
        **{
            name: None if blank is None else _filled(blank, arrays, name)
            for name, blank in blanks.items()
        },
        **{name: frozenset(header[name]) for name in _SETS},
        **{name: header[name] for name in _PLAIN},
    }


def _filled(blank: Any, arrays: archive.Contents, name: str) -> Any:
    whole = {}
    for key, like in flattened(blank, name).items():
        array = arrays[key]
        shapes = zip(array.shape, like.shape, strict=False)
        if (
            array.ndim != like.ndim
            or any(n not in (1, m) for n, m in shapes)
            or not np.isfinite(array).all()
        ):
            raise InputError(f"{key} does not suit the rest")
        whole[key] = np.broadcast_to(array, like.shape)
    return restored(blank, whole, name)


def _upgrade_from_version_1(header: archive.Contents, arrays: archive.Contents) -> None:
    """It had only Gaussians, and kept every form of covariance as whole matrices."""
    header |= {"tails": "gaussian", "family": None}
    for old, array in list(arrays.items()):
        name = old.replace("posterior.group_means", "posterior.components.group_means")
        if name.startswith("summary."):
            name = name.replace("summary", "summary.statistics").replace("count", "weight")
        diagonal = header["covariance"] in FORMS and not FORMS[header["covariance"]].correlated
        if diagonal and name.endswith(("components.scale", "scatter")):
            name, array = f"{name}.entries", array.diagonal(0, -2, -1)
        arrays[name] = array
    if header["process"] == "stick_breaking" and len(arrays["summary.count"]) == 1:
        arrays["posterior.weights.remainder"] = arrays["prior.concentration"]
