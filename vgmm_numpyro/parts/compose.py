"""From a `Prior` to a `Model`. This is the one place that knows every part by name."""

from dataclasses import replace
from typing import Any

import numpy as np

from vgmm_numpyro.data.scaling import FARTHEST
from vgmm_numpyro.data.table import Table
from vgmm_numpyro.data.units import Units
from vgmm_numpyro.distributions.covariance import LOW_RANK
from vgmm_numpyro.errors import InputError
from vgmm_numpyro.parts.components.categorical.components import CategoricalComponents
from vgmm_numpyro.parts.components.deconvolution import NoisyComponents
from vgmm_numpyro.parts.components.family import FamilyComponents
from vgmm_numpyro.parts.components.gaussian.components import GaussianComponents
from vgmm_numpyro.parts.components.low_rank.components import LowRankComponents
from vgmm_numpyro.parts.components.product import ProductKind
from vgmm_numpyro.parts.components.regression.components import RegressionComponents
from vgmm_numpyro.parts.components.student import StudentComponents
from vgmm_numpyro.parts.interfaces import Components, Learning, Origin, Weights
from vgmm_numpyro.parts.model import Model
from vgmm_numpyro.parts.prior import Prior
from vgmm_numpyro.parts.weights.by_group import GroupWeights
from vgmm_numpyro.parts.weights.dirichlet import Dirichlet
from vgmm_numpyro.parts.weights.softmax import SoftmaxWeights
from vgmm_numpyro.parts.weights.softmax_by_group import GroupSoftmaxWeights
from vgmm_numpyro.parts.weights.stick_breaking import StickBreaking
from vgmm_numpyro.support.linalg import diagonal, stretched

PROCESSES: dict[str, type[Weights]] = {"dirichlet": Dirichlet, "stick_breaking": StickBreaking}
TAILS: dict[str, type[Components]] = {"gaussian": GaussianComponents, "student": StudentComponents}


def kinds(prior: Prior) -> tuple[type[Weights], type[Components] | ProductKind]:
    weights, measured = _weights(prior), _components(prior)
    if not prior.levels:
        return weights, measured
    if prior.levels.measured:
        return weights, ProductKind(measured, CategoricalComponents)
    for keyword in [k for k in ("mean_covariates", "errors", "family") if getattr(prior, k)]:
        raise InputError(f"{keyword} needs measurements, but every column of x is a category")
    return weights, CategoricalComponents


def _weights(prior: Prior) -> type[Weights]:
    by_group = "weights" in prior.vary
    if not prior.weight_covariates:
        return GroupWeights if by_group else PROCESSES[prior.process]
    if prior.process != "dirichlet":
        raise InputError("weight_covariates make the weights a softmax, so they cannot be sticks")
    return GroupSoftmaxWeights if by_group else SoftmaxWeights


def _components(prior: Prior) -> type[Components]:
    """Each of these keywords is a kind of component, so no two go together."""
    asked: dict[str, tuple[Any, type[Components]]] = {
        "family": (prior.family is not None, FamilyComponents),
        f'tails="{prior.tails}"': (prior.tails != "gaussian", TAILS[prior.tails]),
        "mean_covariates": (prior.mean_covariates, RegressionComponents),
        f'covariance="{LOW_RANK}"': (prior.covariance == LOW_RANK, LowRankComponents),
        "errors": (prior.errors, NoisyComponents),
    }
    kinds = {keyword: kind for keyword, (wanted, kind) in asked.items() if wanted}
    if len(kinds) > 1:
        raise InputError(
            f"{' and '.join(kinds)} have no closed form together; leave one out, "
            "or write that model with vg.blocks"
        )
    return next(iter(kinds.values()), GaussianComponents)


def compose(prior: Prior) -> Model:
    """The model of a complete prior, whose fields are arrays of their full shapes."""
    weights, components = kinds(prior)
    return Model(weights.from_prior(prior), components.from_prior(prior))


def initial_model(prior: Prior, learning: Learning, size: int) -> Model:
    """The model that a fit of so many components starts from."""
    prior = prior.sized(size)
    if "group_base" in learning.fields:
        prior = replace(prior, group_base=prior.group_base / prior.group_base.sum())
    return compose(prior)


def origins(prior: Prior) -> dict[str, Origin]:
    """The numeric fields that this prior's parts read."""
    weights, components = kinds(prior)
    return weights.fields(prior) | components.fields(prior)


def left_out(prior: Prior, origin: Origin) -> frozenset[str]:
    """The fields that are not given, and so will come from this origin."""
    return frozenset(n for n, its in origins(prior).items() if its == origin) - prior.given().keys()


def allows_for_ties(prior: Prior) -> bool:
    """Whether to round, discount and blur by default. A given scale or a family says not to."""
    return origins(prior)["resolution"] == "estimated"


def completed(prior: Prior, table: Table, units: Units) -> Prior:
    """With a value in every field."""
    weights, components = (kind.defaults(prior, table, units) for kind in kinds(prior))
    return prior.changed(weights | components | prior.given())


def in_units(prior: Prior, units: Units) -> Prior:
    """A complete prior in the scaled units."""
    with np.errstate(over="ignore"):
        prior = replace(prior, resolution=prior.resolution / units.spread)
        sizes = {"resolution": prior.resolution}
        if prior.mean is not None:
            mean, scale = units.inward(prior.mean), stretched(prior.scale, units.spread)
            prior = replace(prior, mean=mean, scale=scale)
            sizes |= {"mean": np.abs(mean), "scale": np.exp(abs(np.log(diagonal(scale) + 1e-300)))}
    for name, size in sizes.items():
        if size.max(initial=0) > FARTHEST["float64"]:
            raise InputError(f"prior.{name} is too far from the data's scale to compute with")
    return prior
