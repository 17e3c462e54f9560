"""What comes with each row: its weight, group and label."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vgmm_numpyro.data.arguments import one_of, require_column, weighted, whole_number
from vgmm_numpyro.data.categories import UNKNOWN, Categories
from vgmm_numpyro.data.processes import failing_together
from vgmm_numpyro.data.table import Table
from vgmm_numpyro.errors import InputError
from vgmm_numpyro.mixture.labels import slot_ranges
from vgmm_numpyro.mixture.prior import GROUP_FIELDS, POOLING_FIELDS, Prior

MAX_CLASSES = 2000


@dataclass(frozen=True)
class AnnotatedRows:
    """The rows that have some weight."""

    table: Table
    kept: Any
    """The index that picks them from the user's rows."""
    groups: Categories | None
    given_labels: Categories | None

    @property
    def labels(self) -> Categories | None:
        """Labels that are all unknown are none."""
        return self.given_labels if self.given_labels and self.given_labels.names else None

    @staticmethod
    def of(table: Table, sample_weight: Any, groups: Any, labels: Any) -> AnnotatedRows:
        n_rows = len(table.values)
        table, kept = weighted(table, sample_weight)
        groups = None if groups is None else checked_groups(groups, n_rows, kept)
        labels = None if labels is None else Categories.of("labels", labels, n_rows).picked(kept)
        return AnnotatedRows(table, kept, groups, labels)

    @staticmethod
    def read(
        table_of: Callable[[Any], Table], x: Any, by_row: tuple[Any, Any, Any], distributed: bool
    ) -> AnnotatedRows:
        """`by_row` holds the weights, groups and labels. Processes refuse their rows together."""
        with failing_together(distributed):
            for name, given in zip(("groups", "labels"), by_row[1:], strict=True):
                require_column(name, given)
            rows = AnnotatedRows.of(table_of(x), *by_row)
        return rows._across_processes() if distributed else rows

    @property
    def n_given(self) -> int:
        """The number of this process's rows, those of no weight included."""
        return len(self.table.values if isinstance(self.kept, slice) else self.kept)

    def _across_processes(self) -> AnnotatedRows:
        """These rows as a share of all the processes' rows."""
        table = replace(self.table, distributed=True)
        given = [a is not None for a in (table.weights, self.groups, self.given_labels)]
        form = (table.names, table.values.shape[1], given)
        if any(other != form for other in table.from_all(form)):
            raise InputError(
                "every process must pass the same columns, "
                "and all or none of them sample_weight, groups and labels"
            )
        table = replace(table, has_gaps=any(table.from_all(table.has_gaps)))
        groups, labels = (each and each.across(table) for each in (self.groups, self.given_labels))
        return AnnotatedRows(table, self.kept, groups, labels)

    def recorded_in(self, prior: Prior, vary: tuple[str, ...], components: Any) -> Prior:
        """The prior, told of these groups, classes and gaps."""
        used = replace(prior, vary=vary).pooling_fields
        unused = [name for name in POOLING_FIELDS if name in prior.given() and name not in used]
        if unused and not (self.groups or prior.groups):
            raise InputError(f"prior.{unused[0]} needs groups")
        return replace(
            prior.changed(dict.fromkeys(unused)),
            vary=vary,
            groups=self.groups.names if self.groups else (),
            classes=self._classes(components, prior),
            missing=self.table.has_gaps,
        )

    def under(self, prior: Prior) -> Table:
        """The table, with its groups and labels numbered as the prior has them."""
        require_annotations(prior, self.groups, self.labels)
        table = self.table
        if self.groups:
            codes = self.groups.among(prior.groups, "groups", strict=True)
            table = replace(table, group=codes, n_groups=len(prior.groups))
        if self.labels:
            table = replace(table, slots=label_slots(self.labels, prior))
        return table

    def as_new_rows_of(self, prior: Prior) -> Table:
        """`under`, for rows that need have no labels."""
        return self.under(prior if self.labels else replace(prior, classes=()))

    def _classes(self, components: Any, prior: Prior) -> tuple[Hashable, ...]:
        """The class of each slot that has one."""
        if self.labels is None:
            if isinstance(components, Mapping):
                raise InputError("components names classes, so it needs labels")
            return ()
        names = self.labels.names
        if len(names) > MAX_CLASSES:
            raise InputError(f"labels holds {len(names):,} classes; the limit is {MAX_CLASSES:,}")
        if not isinstance(components, Mapping):
            recorded = tuple(name for name in prior.classes if name is not None)
            return (
                tuple(sorted(recorded, key=names.index)) if set(recorded) == set(names) else names
            )
        if strangers := [name for name in components if name not in names]:
            raise InputError(f"components names {strangers[0]!r}, which is not among the labels")
        sizes = {n: whole_number(f"components[{n!r}]", components.get(n, 1), 1) for n in names}
        return tuple(name for name in names for _ in range(sizes[name]))


def checked_vary(vary: Any, prior: Prior, grouped: bool) -> tuple[str, ...]:
    if not grouped:
        if vary is not None:
            raise InputError("vary says what differs by group, so it needs groups")
        return ()
    vary = (prior.vary or tuple(GROUP_FIELDS)) if vary is None else vary
    asked = list(vary) if isinstance(vary, list | tuple | set | frozenset) else [vary]
    if not asked:
        raise InputError('vary must name "weights", "means" or both')
    for aspect in asked:
        one_of("vary", aspect, list(GROUP_FIELDS))
    if "weights" in asked and prior.process == "stick_breaking":
        raise InputError('weights that vary by group cannot be sticks; pass vary="means"')
    return tuple(aspect for aspect in GROUP_FIELDS if aspect in asked)


def checked_groups(groups: Any, n_rows: int, kept: Any = slice(None)) -> Categories:
    found = Categories.of("groups", groups, n_rows).picked(kept)
    if (nameless := found.codes == UNKNOWN).any():
        row = np.arange(n_rows)[kept][nameless.argmax()]
        raise InputError(f"groups has no name at row {row}; give such rows a group of their own")
    return found


def label_slots(labels: Categories, prior: Prior) -> np.ndarray:
    names, ranges = slot_ranges(prior.classes)
    return ranges[labels.among(names, "labels", strict=True)]


def require_annotations(prior: Prior, groups: Any, labels: Any) -> None:
    for name, fitted, given in (
        ("groups", prior.groups, groups),
        ("labels", prior.classes, labels),
    ):
        if fitted and given is None:
            raise InputError(f"the fit was made with {name}, so pass the same {name}= here")
        if given is not None and not fitted:
            raise InputError(f"{name} was passed, but the fit was made without any")
