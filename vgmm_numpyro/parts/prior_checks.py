"""Checks on a user's prior."""

from dataclasses import replace
from typing import Any

import numpy as np

from vgmm_numpyro.data.arguments import finite_array, one_of, whole_number
from vgmm_numpyro.distributions.covariance import FORMS
from vgmm_numpyro.errors import InputError, InputTypeError
from vgmm_numpyro.parts.compose import PROCESSES, TAILS
from vgmm_numpyro.parts.family import Family
from vgmm_numpyro.parts.prior import BY_COMPONENT, Prior
from vgmm_numpyro.support.arrays import namespace
from vgmm_numpyro.support.diagonal import Diagonal
from vgmm_numpyro.support.linalg import cholesky, diagonal, outer

_POSITIVE: tuple[str, ...] = (
    *BY_COMPONENT,
    "mean_precision",
    "group_concentration",
    "group_precision",
)
_POSITIVE += (
    "slope_precision",
    "logit_scale",
    "group_logit_precision",
    "level_concentration",
    "level_base",
)


def require_known_parts(prior: Prior) -> None:
    one_of("prior.process", prior.process, list(PROCESSES))
    one_of("covariance", prior.covariance, list(FORMS))
    one_of("tails", prior.tails, list(TAILS))
    whole_number("prior.max_rank", prior.max_rank, 1)
    if not isinstance(prior.family, Family | None):
        raise InputTypeError(f"family must be an instance of a vg.Family, not {prior.family!r}")


def checked_prior(prior: Prior, components: int | None, columns: int) -> Prior:
    """A copy in which each given field is a valid array of its full shape."""
    require_known_parts(prior)
    form, fields = FORMS[prior.covariance], dict[str, Any]()
    for name, given in prior.given().items():
        given = given.entries if isinstance(given, Diagonal) else given
        fields[name] = finite_array(f"prior.{name}", given)
        if name in _POSITIVE and (fields[name] <= 0).any():
            raise InputError(f"prior.{name} must be positive, not {fields[name]}")
    if "resolution" in fields and (fields["resolution"] < 0).any():
        raise InputError(f"prior.resolution must not be negative, but is {fields['resolution']}")
    fields = in_full_shapes(fields, components, columns, prior)
    if "dof" in fields and fields["dof"] <= (least := form.block_size(columns) - 1):
        bound = f"D - 1 = {least}" if form.correlated else "0"
        raise InputError(
            f"prior.dof must exceed {bound} for a {prior.covariance} covariance, "
            f"not {fields['dof']}"
        )
    if "scale" in fields:
        fields["scale"] = _checked_scale(fields["scale"], prior.covariance)
    if prior.design_effect is not None:
        effect = finite_array("prior.design_effect", prior.design_effect)
        if effect.ndim or effect <= 0:
            raise InputError(f"prior.design_effect must be one positive number, not {effect}")
        fields["design_effect"] = float(effect)
    return replace(prior, **fields)


def in_full_shapes(
    given: dict[str, Any], components: int | None, columns: int, prior: Prior
) -> dict[str, Any]:
    """This looks at shapes alone, so JAX can trace it."""
    each = f"of {components} components" if components else "component"
    levels, shapes = prior.levels, dict[str, Any]()
    for name in BY_COMPONENT:
        shape = prior.shape_of(name, components or 1)
        wanted = "a number, or (K, max_rank)" if shape[1:] else f"a number, or one for each {each}"
        shapes[name] = shape if components else (), wanted
    by_column = ((columns,), f"a number, or one for each of {columns} columns")
    shapes |= {
        "mean": by_column,
        "resolution": by_column,
        "level_concentration": (
            (len(levels.sizes),),
            "a number, or one for each categorical column",
        ),
        "level_base": ((len(levels),), f"a number, or one for each of {len(levels)} levels"),
    }
    matrix = f"a ({columns}, {columns}) matrix or its diagonal, for {columns} columns"
    shapes["scale"] = ((columns, columns), matrix)
    fields = dict(given)
    for name in given.keys() - {"hyperparameters"}:  # Their family knows their shape.
        field, (shape, wanted) = given[name], shapes.get(name, ((), "a number"))
        if name == "scale" and field.shape in ((), (columns,)):
            fields[name] = Diagonal(namespace(field).full(columns, field))
        elif field.shape not in ((), shape):
            raise InputError(f"prior.{name} must be {wanted}, but its shape is {field.shape}")
        elif not isinstance(field, Diagonal):
            fields[name] = namespace(field).full(shape, field)
    return fields


def _checked_scale(scale: Any, covariance: str) -> Any:
    form, variances = FORMS[covariance], diagonal(scale)
    if variances.min() <= 0:
        raise InputError("prior.scale must be positive definite")
    if not isinstance(scale, Diagonal):
        _require_positive_definite(scale)
        if not form.correlated and (scale != np.diag(variances)).any():
            raise InputError(f"prior.scale must be diagonal for a {covariance} covariance")
    if form.isotropic and not np.allclose(variances, variances[0], rtol=1e-9, atol=0):
        raise InputError(f"prior.scale must be a multiple of I for a {covariance} covariance")
    return form.stored(scale)


def _require_positive_definite(scale: np.ndarray) -> None:
    try:
        cholesky(scale)
    except np.linalg.LinAlgError as error:
        raise InputError("prior.scale must be positive definite") from error
    if (np.abs(scale - scale.T) > 1e-6 * outer(np.sqrt(scale.diagonal()))).any():
        raise InputError("prior.scale must be symmetric, as well as positive definite")
