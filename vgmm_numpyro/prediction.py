"""What a predictive distribution says about users' rows."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from vgmm_numpyro.data.arguments import finite_array, whole_number
from vgmm_numpyro.data.categories import Categories, is_one_name
from vgmm_numpyro.data.frames import as_frame, like_input
from vgmm_numpyro.data.reading import as_table
from vgmm_numpyro.data.table import Names, Table, column_labels, row_slices
from vgmm_numpyro.errors import InputError, InputTypeError
from vgmm_numpyro.families.gaps import gaps_in
from vgmm_numpyro.families.linalg import outer
from vgmm_numpyro.families.softmax import best, log_sum_exp, softmax
from vgmm_numpyro.inference.rowwise import by_row
from vgmm_numpyro.mixture.predictive import NEW_GROUP, Predictive
from vgmm_numpyro.threads import in_threads
from vgmm_numpyro.values import read_only


class Predictor(ABC):
    """Rows may have gaps. With `groups`, a name that was not fitted stands for a new group."""

    columns: Names | None

    @property
    @abstractmethod
    def predictive(self) -> Predictive: ...

    @property
    @abstractmethod
    def groups(self) -> Names: ...

    def predict(self, x: Any, *, groups: Any = None) -> np.ndarray:
        """The most probable component of each row under the predictive, (N,)."""
        return self._by_row(x, groups, best)

    def predict_proba(self, x: Any, *, groups: Any = None) -> np.ndarray:
        """Each component's probability under the predictive, (N, K)."""
        return self._by_row(x, groups, lambda logits: softmax(logits).T)

    def log_prob(self, x: Any, *, groups: Any = None) -> np.ndarray:
        """The log density of each row's values under a mixture of Student-t, (N,)."""

        def total(_: Predictive, rows: np.ndarray, part: Table, logits: np.ndarray) -> np.ndarray:
            logs = log_sum_exp(logits)
            return np.where(np.isnan(rows).all(0), 0, logs) if part.has_gaps else logs

        return by_row(self.predictive, self._table(x, groups), total)

    def log_joint(self, x: Any, *, groups: Any = None) -> np.ndarray:
        """ln p(row, component), (N, K)."""
        return self._by_row(x, groups, np.transpose)

    def sample(self, n: int, seed: int = 0, *, return_components: bool = False) -> Any:
        """Draws from the predictive, (n, D). With groups, each is from a new group."""
        law, n, seed = self._of_a_new_group, whole_number("n", n, 0), whole_number("seed", seed, 0)
        rows, labels = np.empty((n, law.parts.mean.shape[1])), np.empty(n, np.intp)

        def draw(part: slice) -> None:
            rows[part], labels[part] = law.sample(
                np.random.default_rng([seed, part.start]), len(rows[part])
            )

        list(in_threads(draw, row_slices(*rows.shape)))
        return (rows, labels) if return_components else rows

    def impute(self, x: Any, *, groups: Any = None, return_std: bool = False) -> Any:
        """A copy of `x` with each gap at its predictive mean, given the rest of its row.

        `return_std` adds the standard deviation of each cell, which is 0 where it was known.
        """
        table = self._table(x, groups)
        filled = np.array(table.values, dtype=np.float64)
        variances = np.zeros(filled.shape)

        def complete(law: Predictive, rows: np.ndarray, part: Table, logits: np.ndarray) -> Any:
            mean, variance = law.completed(rows, part.group, gaps_in(rows), softmax(logits))
            return np.stack(
                [np.where(np.isnan(rows), *pair).T for pair in ((mean, rows), (variance, 0))], 1
            )

        if len(gappy := np.flatnonzero(np.isnan(filled).any(1))):
            filled[gappy], variances[gappy] = by_row(
                self.predictive, table, complete, gappy
            ).swapaxes(0, 1)
        result = like_input(x, table.names, filled, changed=np.isnan(table.values).any(0))
        return (result, like_input(x, table.names, np.sqrt(variances))) if return_std else result

    def condition(self, given: Mapping[Hashable, float]) -> Mixture:
        """The distribution of the other columns, given {column: value} for some."""
        if not isinstance(given, Mapping):
            raise InputTypeError(
                f"condition takes a dict of column to value, not {type(given).__name__}"
            )
        law = self._of_a_new_group
        row = np.full(law.parts.mean.shape[1], np.nan)
        values = finite_array("each given value", list(given.values()))
        if values.ndim != 1:
            raise InputError("condition takes one number for each column; see impute for many rows")
        row[self.positions(list(given))] = values
        if not len(free := np.flatnonzero(np.isnan(row))):
            raise InputError("every column is given, so none is left to have a distribution")
        weights = Mixture(law, None).predict_proba(row[None]).T
        return Mixture(Predictive(weights, law.parts.conditioned(row)), self._names_at(free))

    def marginal(self, columns: Any) -> Mixture:
        """The distribution of these columns alone, in this order."""
        listed = np.iterable(columns) and not isinstance(columns, str)
        if not (kept := self.positions(list(columns) if listed else [columns])):
            raise InputError("marginal needs at least one column")
        law = self._of_a_new_group
        return Mixture(replace(law, parts=law.parts.marginal(np.array(kept))), self._names_at(kept))

    @property
    def _of_a_new_group(self) -> Predictive:
        return self.predictive.of_group(NEW_GROUP)

    def positions(self, columns: Sequence[Any]) -> list[int]:
        """Where these columns are, given their names or else their positions."""
        names, count, found = self.columns or (), self.predictive.parts.mean.shape[1], []
        for column in columns:
            if column not in names and not (
                isinstance(column, Integral) and 0 <= int(column) < count
            ):
                known = list(names) if names else f"0 to {count - 1}"
                raise InputError(f"there is no column {column!r}; the columns are {known}")
            found.append(names.index(column) if column in names else int(column))
        if len(set(found)) < len(found):
            raise InputError(f"{columns} names a column twice")
        return found

    def _names_at(self, positions: Any) -> Names | None:
        return self.columns and tuple(self.columns[index] for index in positions)

    def _table(self, x: Any, groups: Any) -> Table:
        table = as_table(x, self.columns, self.predictive.parts.mean.shape[1])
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

    def _by_row(self, x: Any, groups: Any, finish: Callable[[np.ndarray], Any]) -> np.ndarray:
        return by_row(self.predictive, self._table(x, groups), lambda *found: finish(found[-1]))


@dataclass(frozen=True, eq=False, repr=False)
class Mixture(Predictor):
    """A mixture of Student-t distributions: a fit's conditional, its marginal, or one group's."""

    _law: Predictive
    columns: Names | None

    @property
    def predictive(self) -> Predictive:
        return self._law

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
        return read_only(self._law.parts.mean)

    @property
    def covariances(self) -> np.ndarray:
        """Each component's, with the doubt about its parameters included, (K, D, D)."""
        return read_only(self._law.parts.covariance)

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
        names = column_labels(self.columns, len(self.mean))
        cells = zip(names, self.mean, np.sqrt(self.covariance.diagonal()), strict=True)
        moments = ", ".join(f"{name} {mean:.6g} ({sd:.3g})" for name, mean, sd in cells)
        return f"Mixture with weights {self.weights.round(3)} and mean (deviation): {moments}"
