"""From the blocks' sites to the variables that ArviZ gets."""

from contextlib import suppress

import numpy as np

from vgmm_numpyro.diagnostics.dimensions import Arrays, Dimensions
from vgmm_numpyro.distributions.covariance import FORMS, LOW_RANK
from vgmm_numpyro.parts.components.categorical.components import site_of
from vgmm_numpyro.parts.components.categorical.density import LEVELS
from vgmm_numpyro.parts.components.gaussian.draws import WIDEST_EXPORT
from vgmm_numpyro.support.diagonal import dense
from vgmm_numpyro.support.linalg import row_squares


def with_matrices(sites: Arrays, dimensions: Dimensions) -> Arrays:
    """As the closed form is exported: whole precisions, their covariances, and no sticks."""
    sites, form = dict(sites), FORMS[dimensions.prior.covariance]
    if dimensions.prior.process == "stick_breaking" and "weights" in sites:
        sites.pop("sticks", None)  # They cannot be relabelled.
    if dimensions.prior.weight_covariates and "weight_slopes" in sites:
        for name in ("logit_coefficients", "group_logits"):  # Only their differences matter.
            sites.pop(name, None)
    if levels := dimensions.prior.levels:
        for size, places in levels.by_size.items():
            if (each := sites.pop(site_of(size), None)) is not None:
                whole = sites.setdefault(LEVELS, np.ones((*each.shape[:-2], len(levels))))
                whole[..., places] = each
        sites = by_column(sites, dimensions)
    if dimensions.prior.covariance == LOW_RANK and sites.keys() >= {"loadings", "noise_precision"}:
        sites.setdefault("variance", row_squares(sites["loadings"]) + 1 / sites["noise_precision"])
    if (precision := sites.get("precision")) is None:
        return sites
    shape = dimensions.size, len(dimensions.prior.resolution)
    free = form.free_entries(form.matrices(np.zeros(()), shape)).shape
    if precision.shape[-len(free) :] == free:
        whole = form.matrices(precision, precision.shape[: -len(free)] + shape)
        if not form.correlated and shape[1] > WIDEST_EXPORT:
            del sites["precision"]
            return {"variance": 1 / whole.entries} | sites
        precision = sites["precision"] = np.array(dense(whole))
    if precision.shape[1:][-2:] == (shape[1],) * 2 and "covariance" not in sites:
        with suppress(np.linalg.LinAlgError):  # A site of the user's may be no precision.
            sites["covariance"] = np.linalg.inv(precision)
    return sites


def by_column(variables: Arrays, dimensions: Dimensions) -> Arrays:
    """With a variable for each categorical column's probabilities."""
    if LEVELS not in variables:
        return variables
    rest = dict(variables)
    each = dimensions.prior.levels.split(rest.pop(LEVELS))
    return rest | dict(zip(dimensions.of_levels, each, strict=True))
