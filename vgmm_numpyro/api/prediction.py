"""What a predictive distribution says about users' rows."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Unpack

import numpy as np

from vgmm_numpyro.api import whole_rows
from vgmm_numpyro.api.rowwise import by_row
from vgmm_numpyro.data.arguments import finite_array, whole_number
from vgmm_numpyro.data.categories import Categories, is_one_name, name_array
from vgmm_numpyro.data.coding import as_fitted_table, with_codes
from vgmm_numpyro.data.covariates import Covariates
from vgmm_numpyro.data.extras import Extras, with_fitted_extras
from vgmm_numpyro.data.frames import as_frame
from vgmm_numpyro.data.levels import CODES, GAP, UNSEEN, Levels
from vgmm_numpyro.data.table import (
    ERRORS,
    UNKNOWN,
    Names,
    Rows,
    Table,
    column_labels,
    positions_among,
    row_slices,
)
from vgmm_numpyro.errors import InputError, InputTypeError
from vgmm_numpyro.parts.predictive import NEW_GROUP, Predictive
from vgmm_numpyro.parts.screening import screened_labels
from vgmm_numpyro.support.diagonal import dense
from vgmm_numpyro.support.linalg import outer
from vgmm_numpyro.support.softmax import best, log_sum_exp, softmax
from vgmm_numpyro.support.threads import in_threads
from vgmm_numpyro.support.values import read_only


class Predictor(ABC):
    """Rows may have gaps. With `groups`, a name that was not fitted stands for a new group.

    `extras` are each row's `mean_covariates`, `weight_covariates` and `errors`, as in `vg.fit`.
    """

    columns: Names | None

    @property
    @abstractmethod
    def predictive(self) -> Predictive: ...

    @property
    @abstractmethod
    def n_columns(self) -> int: ...

    @property
    @abstractmethod
    def groups(self) -> Names: ...

    @property
    def _covariates(self) -> dict[str, Covariates]:
        return {}

    @property
    def _levels(self) -> Levels:
        return own.levels if (own := self._categories) else Levels()

    @property
    def _categories(self) -> Any:
        return self.predictive.categories

    @property
    def levels(self) -> dict[Hashable, Any]:
        """For each categorical column, a pandas frame of each component's probabilities."""
        if not (own := self._categories):
            return {}
        import pandas

        each = zip(own.levels.by_column, own.levels.split(own.probabilities), strict=True)
        tables = (
            pandas.DataFrame(p.copy(), columns=name_array(n)).rename_axis("component")
            for n, p in each
        )
        return dict(zip(self._categorical_columns, tables, strict=True))

    @property
    def _categorical_columns(self) -> list[Hashable]:
        return [self.columns[j] if self.columns else j for j in self._levels.categorical]

    def _with_flags(self, array: np.ndarray, moment: int = 0) -> np.ndarray:
        """The measurements' (K, D) means or variances, with those of any 0/1 columns among them."""
        own = self._categories
        return read_only(own.with_flags(array, 1, own.flag_moments()[moment]) if own else array)

    def _with_variances_of_flags(self, covariances: np.ndarray) -> np.ndarray:
        own = self._categories
        return read_only(own.covariances(covariances) if own else dense(covariances))

    def predict(self, x: Any, *, groups: Any = None, **extras: Unpack[Extras]) -> np.ndarray:
        """The most probable component of each row under the predictive, (N,)."""
        law, table = self._prepared(x, groups, extras)
        exactly = partial(by_row, law, table, lambda *found: best(found[-1]))
        if (labels := screened_labels(law, table)) is None:
            return exactly()
        if len(doubtful := np.flatnonzero(labels == UNKNOWN)):
            labels[doubtful] = exactly(doubtful)
        return labels

    def predict_proba(self, x: Any, *, groups: Any = None, **extras: Unpack[Extras]) -> np.ndarray:
        """Each component's probability under the predictive, (N, K)."""
        return self._by_row(x, groups, extras, lambda logits: softmax(logits).T)

    def log_prob(self, x: Any, *, groups: Any = None, **extras: Unpack[Extras]) -> np.ndarray:
        """The log density of each row's values under the predictive, (N,)."""

        def total(_: Predictive, rows: Rows, logits: np.ndarray) -> np.ndarray:
            logs = log_sum_exp(logits)
            if rows.gaps is None and not self._levels:
                return logs
            empty = np.isnan(rows.x).all(0) & np.all(
                rows.extras.get(CODES, [GAP]) == np.int16(GAP), 0
            )
            return np.where(empty, 0, logs)

        return by_row(*self._prepared(x, groups, extras), total)

    def log_joint(self, x: Any, *, groups: Any = None, **extras: Unpack[Extras]) -> np.ndarray:
        """ln p(row, component), (N, K)."""
        return self._by_row(x, groups, extras, np.transpose)

    def sample(self, n: int, seed: int = 0, *, return_components: bool = False) -> Any:
        """Draws from the predictive, (n, D). With groups, each is from a new group.

        If some levels are not numbers, they come as a frame like the one that was fitted.
        """
        law, n, seed = self._of_a_new_group, whole_number("n", n, 0), whole_number("seed", seed, 0)
        rows, labels = np.empty((n, self.n_columns)), np.empty(n, np.intp)

        def draw(part: slice) -> None:
            rng = np.random.default_rng([seed, part.start])
            rows[part], labels[part] = law.sample(rng, len(rows[part]))

        list(in_threads(draw, row_slices(*rows.shape)))
        if levels := self._levels:
            rows = whole_rows.as_sample(rows, levels, self.columns)
        return (rows, labels) if return_components else rows

    def impute(
        self, x: Any, *, groups: Any = None, return_std: bool = False, **extras: Unpack[Extras]
    ) -> Any:
        """A copy of `x` with each gap at its predictive mean, given the rest of its row.

        A category gets its likeliest level. `return_std` adds the standard deviation of each cell,
        which is 0 where it was known. For a level, it is that of being right.
        """
        law, table = self._prepared(x, groups, extras)
        return whole_rows.completed(law, table, x, np.isnan(table.values), return_std)

    def denoise(
        self, x: Any, *, groups: Any = None, return_std: bool = False, **extras: Unpack[Extras]
    ) -> Any:
        """A copy of `x` with each cell at the mean of its true value, given the row's `errors`.

        Gaps are filled too. `return_std` adds the standard deviation of each true value.
        """
        law, table = self._prepared(x, groups, extras)
        if ERRORS not in table.extras:
            raise InputError("denoise needs each row's errors=")
        return whole_rows.completed(
            law, table, x, np.broadcast_to(True, table.values.shape), return_std
        )

    def condition(self, given: Mapping[Hashable, Any]) -> Mixture:
        """The distribution of the other columns, given {column: value} for some."""
        if not isinstance(given, Mapping):
            raise InputTypeError(
                f"condition takes a dict of column to value, not {type(given).__name__}"
            )
        law = self._of_a_new_group
        row = np.full((1, self.n_columns), np.nan, object)
        for j, cell in zip(self.positions(list(given)), given.values(), strict=True):
            if np.ndim(cell):
                raise InputError(
                    "condition takes one number for each column; see impute for many rows"
                )
            row[0, j] = (
                cell
                if j in self._levels.categorical
                else float(finite_array("each given value", cell))
            )
        if not (free := sorted({*range(self.n_columns)} - {*self.positions(list(given))})):
            raise InputError("every column is given, so none is left to have a distribution")
        whole = self._over(range(self.n_columns), law)
        whole.predict(row)  # Refuses values beyond floating point.
        rows = whole._prepared(row, None, {})[1].rows()
        for place in np.flatnonzero(rows.extras.get(CODES, GAP) == np.int16(UNSEEN)):
            j = self._levels.categorical[place]
            raise InputError(f"{row[0, j]!r} is not among the levels {self._levels.names[j]}")
        return self._over(free, law.conditioned(rows, free))

    def marginal(self, columns: Any) -> Mixture:
        """The distribution of these columns alone, in this order."""
        listed = np.iterable(columns) and not isinstance(columns, str)
        if not (kept := self.positions(list(columns) if listed else [columns])):
            raise InputError("marginal needs at least one column")
        return self._over(kept, self._of_a_new_group.marginal(kept))

    @property
    def _of_a_new_group(self) -> Predictive:
        return self._for_any_row.of_group(NEW_GROUP)

    @property
    def _for_any_row(self) -> Predictive:
        if self._covariates:
            keywords = ", ".join(f"{keyword}=..." for keyword in self._covariates)
            raise InputError(f"this depends on the covariates, so choose them by at({keywords})")
        return self.predictive

    def positions(self, columns: Sequence[Any]) -> list[int]:
        """Where these columns are, given their names or else their positions."""
        return positions_among(columns, self.columns, self.n_columns)

    def _over(self, positions: Any, law: Predictive) -> Mixture:
        return Mixture(
            law, self.columns and tuple(self.columns[j] for j in positions), len(positions)
        )

    def _prepared(self, x: Any, groups: Any, extras: Extras) -> tuple[Predictive, Table]:
        table = with_fitted_extras(self._table(x, groups), extras, self._covariates)
        table = with_codes(table, self._levels)
        return self.predictive.with_errors() if ERRORS in table.extras else self.predictive, table

    def _table(self, x: Any, groups: Any) -> Table:
        table = as_fitted_table(x, self.columns, self.n_columns, self._levels)
        n_rows = len(table.values)
        if not self.groups:
            if groups is not None:
                raise InputError("groups was passed, but the fit was made without any")
            return table
        each = not is_one_name(groups, self.groups)
        if not each and groups not in self.groups and groups in getattr(as_frame(x), "columns", ()):
            raise InputError(f"groups takes the names themselves: pass x[{groups!r}]")
        named = Categories.of("groups", groups if each else [groups], n_rows if each else 1)
        codes = named.among(self.groups, "groups", strict=False)
        return replace(table, group=np.broadcast_to(codes, n_rows))

    def _by_row(
        self, x: Any, groups: Any, extras: Extras, finish: Callable[[np.ndarray], Any]
    ) -> np.ndarray:
        return by_row(*self._prepared(x, groups, extras), lambda *found: finish(found[-1]))


@dataclass(frozen=True, eq=False, repr=False)
class Mixture(Predictor):
    """A mixture of Student-t distributions: a fit's conditional, its marginal, or one group's."""

    _law: Predictive
    columns: Names | None
    _n_columns: int

    @property
    def predictive(self) -> Predictive:
        return self._law

    @property
    def n_columns(self) -> int:
        return self._n_columns

    @property
    def groups(self) -> Names:
        return ()

    @property
    def weights(self) -> np.ndarray:
        """(K,)."""
        return read_only(self._law.weights[:, 0])

    @property
    def means(self) -> np.ndarray:
        """(K, D)."""
        return self._with_flags(self._law.components.mean)

    @property
    def covariances(self) -> np.ndarray:
        """Each component's, with the doubt about its parameters included, (K, D, D)."""
        return self._with_variances_of_flags(self._law.components.covariance)

    @property
    def mean(self) -> np.ndarray:
        """The whole mixture's, (D,)."""
        return self.weights @ self.means

    @property
    def covariance(self) -> np.ndarray:
        """The whole mixture's, (D, D)."""
        spreads, used = self.covariances + outer(self.means - self.mean), self.weights > 0
        return np.einsum("k,kab->ab", self.weights[used], spreads[used])

    def __repr__(self) -> str:
        described, levels = [], self._levels
        names = column_labels(self.columns, self.n_columns)
        if hasattr(self._law.components, "variances"):
            numeric = levels.numeric if levels else range(len(names))
            spreads = self._with_flags(self._law.components.variances, moment=1)
            spreads, used = spreads + (self.means - self.mean) ** 2, self.weights > 0
            cells = zip(
                numeric, self.mean, np.sqrt(self.weights[used] @ spreads[used]), strict=True
            )
            moments = ", ".join(f"{names[j]} {mean:.6g} ({sd:.3g})" for j, mean, sd in cells)
            described.append(f"mean (deviation): {moments}")
        if likeliest := [(n, self.weights @ each) for n, each in self.levels.items()]:
            shown = ", ".join(f"{n} {str(p.idxmax())!r} ({p.max():.3g})" for n, p in likeliest)
            described.append(f"likeliest level (probability): {shown}")
        return " and ".join([f"Mixture with weights {self.weights.round(3)}", *described])
