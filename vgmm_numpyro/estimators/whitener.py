"""`Whitener`: `vg.Gaussian.whiten` as a scikit-learn transformer."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from vgmm_numpyro.api.gaussian import Gaussian
from vgmm_numpyro.estimators.validation import checked_rows, new_rows, rows_to_fit


class Whitener(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Rotates rows onto their principal axes, and gives each a variance of 1.

    An axis along which the fitted rows did not vary comes out as 0.

    Attributes:
        gaussian_: The maximum-likelihood `vg.Gaussian`.
    """

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """`y` is ignored."""
        self.gaussian_ = Gaussian.estimate(rows_to_fit(self, X), sample_weight=sample_weight)
        self._n_features_out = self.n_features_in_
        return self

    def transform(self, X: Any) -> np.ndarray:
        x = new_rows(self, X)
        return self.gaussian_.project(x, self.gaussian_.whitening)

    def inverse_transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        variances, axes = self.gaussian_.principal_axes
        return self.gaussian_.mean + checked_rows(self, X).values @ (axes * np.sqrt(variances)).T
