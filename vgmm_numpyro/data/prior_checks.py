"""Checks on a user's prior."""

from dataclasses import replace
from typing import Any

import numpy as np

from vgmm_numpyro.arrays import namespace
from vgmm_numpyro.data.arguments import finite_array, one_of
from vgmm_numpyro.errors import InputError
from vgmm_numpyro.families.covariance import COVARIANCES
from vgmm_numpyro.families.linalg import outer
from vgmm_numpyro.mixture.prior import POOLING_FIELDS, PROCESSES, Prior


def checked_prior(prior: Prior, components: int | None, columns: int) -> Prior:
    """A copy in which each given field is a valid array of its full shape."""
    one_of("prior.process", prior.process, PROCESSES)
    structure = COVARIANCES[one_of("covariance", prior.covariance, list(COVARIANCES))]
    fields: dict[str, Any] = {
        name: finite_array(f"prior.{name}", f) for name, f in prior.given().items()
    }
    for name in ("concentration", "mean_precision", *POOLING_FIELDS):
        if name in fields and (fields[name] <= 0).any():
            raise InputError(f"prior.{name} must be positive, not {fields[name]}")
    if "resolution" in fields and (fields["resolution"] < 0).any():
        raise InputError(f"prior.resolution must not be negative, but is {fields['resolution']}")
    fields = in_full_shapes(fields, components, columns)
    if "dof" in fields and fields["dof"] <= (least := structure.block(columns) - 1):
        bound = f"D - 1 = {least}" if structure.correlated else "0"
        raise InputError(
            f"prior.dof must exceed {bound} for a {prior.covariance} covariance, "
            f"not {fields['dof']}"
        )
    if "scale" in fields:
        _require_positive_definite(fields["scale"])
        _require_structure(fields["scale"], prior.covariance)
    return replace(prior, **fields)


def in_full_shapes(given: dict[str, Any], components: int | None, columns: int) -> dict[str, Any]:
    """This looks at shapes alone, so JAX can trace it."""
    fields = dict(given)
    if "scale" in fields and fields["scale"].shape in ((), (columns,)):
        fields["scale"] = fields["scale"] * np.eye(columns, dtype=fields["scale"].dtype)
    each = f"of {components} components" if components else "component"
    by_component = ((components,) if components else (), f"a number, or one for each {each}")
    shapes = {
        "concentration": by_component,
        "group_base": by_component,
        "group_concentration": ((), "a number"),
        "group_precision": ((), "a number"),
        "mean": ((columns,), f"a number, or one for each of {columns} columns"),
        "resolution": ((columns,), f"a number, or one for each of {columns} columns"),
        "mean_precision": ((), "a number"),
        "dof": ((), "a number"),
        "scale": ((columns, columns), f"a ({columns}, {columns}) matrix, or its diagonal"),
    }
    for name, field in fields.items():
        shape, wanted = shapes[name]
        if field.shape not in ((), shape):
            raise InputError(f"prior.{name} must be {wanted}, but its shape is {field.shape}")
        fields[name] = namespace(field).full(shape, field)
    return fields


def _require_structure(scale: np.ndarray, covariance: str) -> None:
    structure, diagonal = COVARIANCES[covariance], scale.diagonal()
    if not structure.correlated and (scale != np.diag(diagonal)).any():
        raise InputError(f"prior.scale must be diagonal for a {covariance} covariance")
    if structure.across_columns and not np.allclose(diagonal, diagonal[0], rtol=1e-9, atol=0):
        raise InputError(f"prior.scale must be a multiple of I for a {covariance} covariance")


def _require_positive_definite(scale: np.ndarray) -> None:
    try:
        np.linalg.cholesky(scale)
    except np.linalg.LinAlgError as error:
        raise InputError("prior.scale must be positive definite") from error
    if (np.abs(scale - scale.T) > 1e-6 * outer(np.sqrt(scale.diagonal()))).any():
        raise InputError("prior.scale must be symmetric, as well as positive definite")
