"""`Discriminant`: classification by a Gaussian, or a few, for each class."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.special import log_softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from vgmm_numpyro.api.fit import Fit
from vgmm_numpyro.api.fitting import fit
from vgmm_numpyro.api.gaussian import Gaussian
from vgmm_numpyro.data.arguments import finite_array, one_of, weighted
from vgmm_numpyro.data.coding import Coder
from vgmm_numpyro.distributions.covariance import FORMS
from vgmm_numpyro.errors import InputError
from vgmm_numpyro.estimators.plug_in import PlugIn
from vgmm_numpyro.estimators.validation import checked_classes, new_rows, rows_to_fit
from vgmm_numpyro.parts.summary import HALF_A_ROW
from vgmm_numpyro.support.softmax import best

BOUNDARIES = {"quadratic": "full", "linear": "tied", "nearest_mean": "tied_spherical"}


class Discriminant(ClassifierMixin, BaseEstimator):
    """Gaussian discriminant analysis.

    Args:
        boundary: "quadratic" gives each class its own covariance, "linear" one for all, and
            "nearest_mean" one spherical covariance for all.
        rule: "predictive" averages over the posterior, and takes rows with gaps. "plug_in" uses
            the maximum-likelihood estimates.
        priors: The classes' probabilities, in the order of `classes_` or as a dict. By default
            they are the classes' shares of the rows, or equal for "nearest_mean".
        components: The Gaussians in each class: a number, or {class: number}.

    Attributes:
        classes_, priors_: The sorted classes, and their probabilities.
        fit_: The `vg.Fit`, under the predictive rule.
        gaussians_: Each component's `vg.Gaussian`, under the plug-in rule.
    """

    def __init__(
        self,
        boundary: str = "quadratic",
        rule: str = "predictive",
        priors: Any = None,
        components: int | Mapping[Any, int] = 1,
    ) -> None:
        self.boundary = boundary
        self.rule = rule
        self.priors = priors
        self.components = components

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        covariance = BOUNDARIES[one_of("boundary", self.boundary, list(BOUNDARIES))]
        predictive = one_of("rule", self.rule, ("predictive", "plug_in")) == "predictive"
        table = rows_to_fit(
            self, X, Coder([], by_type=True, numbers_stay=True) if predictive else None
        )
        y = checked_classes(y, table.n_rows)
        table, kept = weighted(table, sample_weight)
        y, weights = y[kept], table.weights
        self.classes_, codes = np.unique(y, return_inverse=True)
        self.priors_ = self._checked_priors(np.bincount(codes, weights))

        rows, names = replace(table, weights=None), self.classes_.tolist()
        shares = codes == (owners := np.arange(len(names)))[:, None]
        if predictive or self.components != 1:
            sizes = self.components
            sizes = sizes if isinstance(sizes, Mapping) else dict.fromkeys(names, sizes)
            mixture = fit(
                rows,
                sizes,
                covariance=covariance,
                categorical=[],
                sample_weight=weights,
                labels=y,
            )
            owners = np.searchsorted(self.classes_, mixture.classes)
            shares = shares if predictive else mixture.responsibilities(rows, labels=y).T
        self.fit_, self._owners = None, owners
        self._rule: Fit | PlugIn
        if predictive:
            self._rule = self.fit_ = mixture
        else:
            used = shares.sum(1) >= HALF_A_ROW
            self._owners, form = owners[used], FORMS[covariance]
            classes = [f"class {names[owner]!r}" for owner in self._owners]
            self._rule = PlugIn.estimate(table, shares[used], form, classes)
        return self

    @property
    def gaussians_(self) -> list[Gaussian] | None:
        check_is_fitted(self)
        return self._rule.gaussians if isinstance(self._rule, PlugIn) else None

    def predict(self, X: Any) -> np.ndarray:
        winners = best(self._log_joint(X))
        return self.classes_[winners]

    def predict_log_proba(self, X: Any) -> np.ndarray:
        return log_softmax(self._log_joint(X), axis=0).T

    def predict_proba(self, X: Any) -> np.ndarray:
        return np.exp(self.predict_log_proba(X))

    def boundary_between(self, a: Any, b: Any) -> tuple[np.ndarray, np.ndarray, float]:
        """(S, c, F). Class `a` beats class `b` where x^T S x + 2 c^T x + F is negative."""
        check_is_fitted(self)
        if not isinstance(self._rule, PlugIn) or len(self._owners) > len(self.classes_):
            raise InputError('a boundary is a quadric only for rule="plug_in" and components=1')
        names = self.classes_.tolist()
        if strangers := [name for name in (a, b) if name not in names]:
            raise InputError(f"there is no class {strangers[0]!r}; the classes are {names}")
        return self._rule.boundary(names.index(a), names.index(b), self.priors_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.rule == "predictive"
        return tags

    def _log_joint(self, X: Any) -> np.ndarray:
        """(classes, N)."""
        x = new_rows(self, X)
        reweighting = self.priors_ / np.bincount(self._owners, self._rule.weights)
        joint = self._rule.log_joint(x).T
        if len(joint) > len(self.classes_):
            joint = np.logaddexp.reduceat(joint, np.unique(self._owners, return_index=True)[1])
        return np.add(joint, np.log(reweighting)[:, None], order="C")

    def _checked_priors(self, counts: np.ndarray) -> np.ndarray:
        priors, names = self.priors, self.classes_.tolist()
        if priors is None:
            priors = np.ones(len(counts)) if self.boundary == "nearest_mean" else counts
        if hasattr(priors, "keys"):  # A dict or a pandas series.
            if set(priors.keys()) != set(names):
                raise InputError(f"priors must name exactly the classes {names}")
            priors = [priors[name] for name in names]
        priors = finite_array("priors", priors)
        if priors.shape != counts.shape or priors.min() <= 0:
            raise InputError(f"priors needs a positive number for each of the classes {names}")
        return priors / priors.sum()
