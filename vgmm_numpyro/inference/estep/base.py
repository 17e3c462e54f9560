"""The E-step: a log joint in, and a summary of the rows and their share of the ELBO out."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from vgmm_numpyro.data.gaps import gap_mask
from vgmm_numpyro.data.table import Table, class_numbers
from vgmm_numpyro.inference.estep.block_sums import Sums, Terms
from vgmm_numpyro.inference.estep.layout import Runs
from vgmm_numpyro.parts.model import LogJoint
from vgmm_numpyro.parts.summary import Summary
from vgmm_numpyro.support.arrays import Array, Float
from vgmm_numpyro.support.linalg import add_by_group
from vgmm_numpyro.support.values import map_arrays


class EStep(ABC):
    """What a fit needs of its rows. With several processes, both methods exchange their results."""

    def __init__(self, table: Table) -> None:
        self.table, self.total = table, table.count  # The total adds any rows that are gone.

    @abstractmethod
    def __call__(self, joint: LogJoint) -> tuple[Summary, Float[Array, "*batch"]]:
        """Share each row among the components by the softmax of `joint`."""

    @abstractmethod
    def missed(self, joint: LogJoint) -> Float[Array, "K G D"]:
        """How many of each component's rows lack each column, by group or in one."""

    @cached_property
    def seen_share(self) -> float:
        """Of the values of the emptiest column."""
        return float(self.table.gather_seen().min(initial=self.table.count)) / self.table.count

    def roughly(self) -> Self:
        """The same, with `Table.rough` set."""
        rough = copy(self)
        rough.table = replace(self.table, rough=True)
        return rough

    def old_and_new(self, joint: LogJoint) -> tuple[Summary, Summary] | None:
        """In a stream, the summaries of the earlier rows and of the new ones."""
        return None


class Result(NamedTuple):
    """`block_sums` of some runs."""

    sums: Sums
    by_run: Float[Array, "*batch K U A"]
    runs: Runs


class BlockEStep(EStep):
    """Reads the rows a block at a time, so that no array of rows by components is ever whole."""

    compiled: bool

    def __init__(self, table: Table, dtype: str = "float64") -> None:
        super().__init__(table)
        self.dtype = dtype
        self._owner = None if table.label is None else class_numbers(table.classes)
        self._load()

    def __call__(self, joint: LogJoint) -> tuple[Summary, Array]:
        summary, evidence = self._of_own_rows(joint)
        if joint.gate:
            normaliser, expansion = joint.gate.normaliser(self.table)
            summary, evidence = replace(summary, expansion=expansion), evidence - normaliser
        each = self.table.processes.gather({"summary": summary, "evidence": evidence})
        return Summary.of_all(e["summary"] for e in each), sum(e["evidence"] for e in each)

    def missed(self, joint: LogJoint) -> Float[Array, "K G D"]:
        terms, by_group = self._terms(joint, max(len(self.table.groups), 1))
        totals = np.zeros((*by_group.shape[:2], self.table.n_columns))
        for _, by_run, runs in self._results(terms, by_group):
            if runs.gaps is not None:
                lacks = gap_mask(runs.gaps, self.table.n_columns)
                add_by_group(totals, by_run[..., :1] * lacks, runs.group)
        return self.table.processes.gather_sum(totals)

    def _of_own_rows(self, joint: LogJoint) -> tuple[Summary, Array]:
        terms, by_group = self._terms(joint, len(self.table.groups))
        sums: Sums = {}
        totals = None if by_group is None else np.zeros(by_group.shape)
        for own, by_run, runs in self._results(terms, by_group):
            own = own if self.dtype == "float64" else map_arrays(np.float64, own)
            sums |= {name: sums[name] + a if name in sums else a for name, a in own.items()}
            if totals is not None:
                add_by_group(totals, by_run, runs.group)
        counts, rest = (None, None) if totals is None else (totals[..., 0], totals[..., 1:])
        statistics = terms.kernel.statistics(sums, rest, self.table)
        if self.dtype != "float64" and not joint.density.is_accurate(statistics, self.dtype):
            self.dtype = "float64"
            self._load()
            return self._of_own_rows(joint)
        summary = Summary(sums["count"], sums["entropy"], statistics, counts, sums.get("gate"))
        return summary, sums["evidence"]

    def _terms(self, joint: LogJoint, groups: int) -> tuple[Terms, Array]:
        """The terms that all rows share, and those of each of so many groups."""
        kernel, own = joint.density.kernel(self.table, self.dtype, self.compiled)
        shared, by_group = joint.log_weights, None
        if groups:
            by_group = np.broadcast_to(shared, (*shared.shape[:-1], groups))[..., None]
            by_group = by_group if own is None else np.concatenate([by_group, own], axis=-1)
            shared = np.zeros((*shared.shape[:-1], 1))
        gate = joint.gate and joint.gate.by_component()
        if self.dtype != "float64":
            kernel, shared, by_group, gate = (
                map_arrays(np.float32, a) for a in (kernel, shared, by_group, gate)
            )
        return Terms(kernel, shared, self._owner, gate), by_group

    @abstractmethod
    def _load(self) -> None:
        """Lay out the rows in the current dtype."""

    @abstractmethod
    def _results(self, terms: Terms, by_group: Float[Array, "*batch K G A"]) -> Iterable[Result]:
        """Of disjoint parts of the rows, in a fixed order."""
