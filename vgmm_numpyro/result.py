"""`Fit`: a fitted mixture, and all that users do with one."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import fields
from functools import cached_property
from typing import Any

import numpy as np

from vgmm_numpyro import display, storage, streaming
from vgmm_numpyro.archive import PathLike
from vgmm_numpyro.data.annotations import AnnotatedRows
from vgmm_numpyro.data.arguments import whole_number
from vgmm_numpyro.data.categories import Categories, is_one_name
from vgmm_numpyro.data.processes import is_spread
from vgmm_numpyro.data.source import row_logits
from vgmm_numpyro.errors import InputError
from vgmm_numpyro.families.softmax import best, softmax
from vgmm_numpyro.fitted import Fitted
from vgmm_numpyro.gaussian import Gaussian
from vgmm_numpyro.inference.rowwise import by_row
from vgmm_numpyro.mixture.predictive import Predictive
from vgmm_numpyro.prediction import Mixture, Predictor

_PRINTED_COLUMNS = 16


class Fit(Fitted, Predictor):
    __doc__ = Fitted.__doc__

    @staticmethod
    def of(fitted: Fitted) -> Fit:
        return Fit(**{field.name: getattr(fitted, field.name) for field in fields(fitted)})

    @cached_property
    def predictive(self) -> Predictive:
        return Predictive.of(self.prior.belief(), self.posterior, self.missed)

    def clusters(self, x: Any, *, groups: Any = None) -> np.ndarray:
        """Like `predict`, but components with no dip in density between them count as one, (N,)."""
        return self._by_row(x, groups, lambda logits: best(self.clustering.shares(logits)))

    def cluster_proba(self, x: Any, *, groups: Any = None) -> np.ndarray:
        """Each cluster's probability, (N, `n_clusters`)."""
        return self._by_row(x, groups, lambda logits: self.clustering.shares(logits).T)

    def responsibilities(self, x: Any, *, groups: Any = None, labels: Any = None) -> np.ndarray:
        """The variational r_nk, (N, K). Only the groups that were fitted have them."""
        table = self.matching_table(x)
        groups = (
            [groups] * table.n_rows
            if groups is not None and is_one_name(groups, self.groups)
            else groups
        )
        rows = AnnotatedRows.of(table, None, groups, labels)
        table = rows.as_new_rows_of(self.prior)
        log_rho, blur = self.posterior.log_rho(), self.prior.blur
        return by_row(
            self.predictive,
            table,
            lambda *found: softmax(found[-1]).T,
            logits_of=lambda _, rows, part: row_logits(log_rho, rows, part, blur),
        )

    def group(self, name: Hashable) -> Mixture:
        """One group's own mixture, with its `weights` and `means`. None gives a new group's."""
        if not self.groups:
            raise InputError("the fit was made without groups")
        code = Categories.of("group", [name], 1).among(self.groups, "group", strict=True)[0]
        return Mixture(self.predictive.of_group(code), self.columns)

    def component(self, k: int) -> Gaussian:
        """The Gaussian with component k's entries of `means` and `covariances`."""
        if whole_number("k", k, 0) >= self.n_components:
            raise InputError(f"k must be below the {self.n_components} components, not {k}")
        return Gaussian(self.means[k], self.covariances[k], self.columns)

    def update(
        self,
        x: Any,
        *,
        sample_weight: Any = None,
        groups: Any = None,
        labels: Any = None,
        distributed: bool = False,
    ) -> Fit:
        """A new fit that has also seen these rows. The earlier ones count through their summary."""
        rows = AnnotatedRows.read(
            self.matching_table, x, (sample_weight, groups, labels), distributed or is_spread(x)
        )
        return Fit.of(streaming.updated(self, rows))

    def save(self, path: PathLike) -> None:
        """Write one file that `vg.load` reads. A file already there stays until this is whole."""
        storage.write(self, path)

    def describe(self, max_columns: int | None = None) -> str:
        """The printed form, with all the columns unless `max_columns` limits them."""
        return display.account(self, max_columns).as_text()

    def __repr__(self) -> str:
        return self.describe(_PRINTED_COLUMNS)

    def _repr_html_(self) -> str:
        return display.account(self, _PRINTED_COLUMNS).as_html()


def load(path: PathLike) -> Fit:
    """Read what `Fit.save` wrote. It runs no code from the file."""
    return Fit.of(storage.read(path))
