"""What is being maximised, and one step uphill. A leading batch axis steps several fits at once."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from vgmm_numpyro.data.table import Table
from vgmm_numpyro.data.ties.blurring import gather_blurred
from vgmm_numpyro.inference.estep.backend import EagerEStep
from vgmm_numpyro.inference.estep.base import EStep
from vgmm_numpyro.parts.interfaces import Learning
from vgmm_numpyro.parts.model import Model
from vgmm_numpyro.parts.summary import Summary
from vgmm_numpyro.support.arrays import Array, Float
from vgmm_numpyro.support.values import changed, chosen, copies, value

SETTLING_STEPS = 2
_NEARLY_ALL, _MOST = 0.98, 0.75
_SHORTER_STEPS, _ROUNDING = (0.5, 0.125, 1e-2, 1e-3, 1e-5), 1e-13
_SOFTMAX_WORK, _ALGEBRA_WORK = 60, 100  # as measured, in multiplications
_COMPONENT_COST = math.log(2)  # Minus the log prior probability of one more.


@value
class State:
    prior: Model
    basis: Summary
    """The summary that made `posterior`."""
    posterior: Model
    summary: Summary
    """The rows as `posterior` assigns them, which the next update starts from."""
    elbo: Float[Array, "*batch"]
    score: Float[Array, "*batch"]
    """The ELBO plus the hyperprior and the terms in K. No step lowers it."""

    @property
    def size(self) -> int:
        """K."""
        return int(self.basis.count.shape[-1])

    @property
    def remaining_gain(self) -> float:
        """What the next update is sure to add: KL(q | q+)."""
        return float(self.posterior.kl(self.prior.updated(self.summary)))


@dataclass(frozen=True)
class Problem:
    e_step: EStep
    initial: Callable[[int], Model]
    """The prior for each K, in scaled units. Learned fields hold their starting values."""
    learning: Learning
    relabel: bool
    """Whether components may change places."""
    first_size: int
    """K if it is given, and otherwise 1."""
    max_size: int
    resizable: bool = False
    """Whether `initial` takes any K, and no class owns a component."""
    blurs_ties: bool = False
    """Whether the search is to pass over piles of tied values."""

    @property
    def table(self) -> Table:
        return self.e_step.table

    @property
    def has_all_rows(self) -> bool:
        return self.e_step.total == self.table.count

    @cached_property
    def unsorted(self) -> Problem:
        """The same, but that components keep their places if no order scores higher."""
        alike = self.initial(2 if self.resizable else self.first_size).exchangeable
        return replace(self, relabel=self.relabel and not alike)

    @cached_property
    def rough(self) -> Problem:
        """The same with quicker steps, for a race."""
        learning = self.learning._replace(rough=True)
        return replace(self.unsorted, e_step=self.e_step.roughly(), learning=learning)

    @cached_property
    def blurred(self) -> Table | None:
        """The rows with their piles of tied values hidden, if there are any to hide."""
        return gather_blurred(self.table) if self.blurs_ties else None

    @property
    def without_piles(self) -> Problem:
        """The same on the `blurred` rows, which must be few."""
        if self.blurred is None:
            return self
        return replace(self, e_step=EagerEStep(self.blurred.gathered()), blurs_ties=False)

    @cached_property
    def is_slow(self) -> bool:
        """Whether enough is hidden, besides the assignments, for extrapolation to pay."""
        few_gaps = self.e_step.seen_share > (_MOST if self.learning.rough else _NEARLY_ALL)
        table = replace(self.table, has_gaps=False) if few_gaps else self.table
        return self.initial(self.first_size).components.echoes_latents(table)

    @property
    def features(self) -> int:
        return self.initial(self.first_size).components.features(self.table.n_columns)

    def work(self, size: int) -> float:
        """Of one step with so many components, in multiplications, roughly."""
        in_pass = self.table.n_rows * (self.features + _SOFTMAX_WORK)
        algebra = self.initial(self.first_size).components.algebra(self.table.n_columns)
        return float(size * (in_pass + _ALGEBRA_WORK * algebra))

    def step(self, prior: Model, summary: Summary) -> State:
        """The M-step, and then the E-step."""
        summary = prior.weights.expanded(summary)
        if self.relabel and self.initial(summary.count.shape[-1]).components.exchangeable:
            prior, summary = self.in_best_order(prior, summary)
        return self.assessed(prior, prior.updated(summary), summary)

    def advanced(self, state: State, learn: bool = True, start: Summary | None = None) -> State:
        """The next state, after a step of empirical Bayes if it is to `learn`.

        The update starts from the state's summary, or from this other one.
        """
        prior, summary = state.prior, start or state.summary
        prior = prior.improved(summary, state.posterior, self.learning) if learn else prior
        if self.has_all_rows:  # The summary of a stream's earlier rows holds its axes in place.
            components, statistics = prior.components.realigned(summary, self.learning)
            prior = Model(prior.weights, components)
            summary = changed(summary, statistics=statistics)
        ahead = self.step(prior, summary)
        return ahead if prior.weights.conjugate else self._backtracked(state, ahead)

    def _backtracked(self, state: State, ahead: State) -> State:
        """Where the whole update overshot, a part of it: a shorter natural-gradient step."""
        floor = state.score - _ROUNDING * (np.abs(state.score) + self.e_step.total)
        for share in _SHORTER_STEPS:
            if (rose := ahead.score >= floor).all():
                return ahead
            blend = state.basis.repeated(1 - share).merged(state.summary.repeated(share))
            ahead = chosen(rose, ahead, self.step(state.prior, blend))
        return chosen(ahead.score >= floor, ahead, state)

    def assessed(self, prior: Model, posterior: Model, basis: Summary | None = None) -> State:
        """The exact bound of any posterior. Without a `basis`, it gets the E-step's summary."""
        summary, evidence = self.e_step(posterior.log_joint())
        elbo, size = evidence - posterior.kl(prior), summary.count.shape[-1]
        hyperprior = sum(part.log_hyperprior(summary, self.learning) for part in prior.parts)
        labellings = math.lgamma(size + 1) * (
            self.initial(size).exchangeable and not self.table.classes
        )
        cost = size * _COMPONENT_COST + prior.weights.cost_of_stopping(self.e_step.total)
        score = elbo + hyperprior + labellings - cost
        return State(prior, basis or summary, posterior, summary, elbo, score)

    def prepared(self, prior: Model, summary: Summary) -> Model:
        """One prior, made ready for a proposed summary or a batch of them, of any K."""
        *batch, size = summary.count.shape
        own, initial = (copies(m, batch[0]) if batch else m for m in (prior, self.initial(size)))
        pairs = zip(own.parts, initial.parts, strict=True)
        parts = [a.resized(b, summary, self.learning) for a, b in pairs]
        if prior is self.initial(size):  # It has learned nothing yet.
            guess = Model(*(part.guessed(summary, self.learning) for part in parts))
            return self.adapted(guess, summary, 1)
        # A prior that was learned from several components needs less change to suit a move.
        steps = 1 if self.learning.rough and size > 2 else SETTLING_STEPS
        return self.adapted(Model(*parts), summary, steps)

    def adapted(self, prior: Model, summary: Summary, steps: int) -> Model:
        """Learn the prior from a proposed summary, before a stale one can blur its components."""
        tentative = self.learning._replace(tentative=True)
        for _ in range(steps):
            prior = prior.improved(summary, prior.updated(summary), tentative)
        return prior

    def in_best_order(self, prior: Model, summary: Summary) -> tuple[Model, Summary]:
        """Sizes in the order of alpha_0, which raises the bound. Among equals, heaviest first."""
        unmoved = np.arange(summary.count.shape[-1])
        expected = self.initial(len(unmoved)).weights.concentration.ravel()
        # Equal counts go by their means, so that the order of the rows does not matter.
        count = summary.count.round(9)
        order = np.lexsort([summary.mean.sum(-1) * (count > 0), -count], axis=-1)
        order = order[..., (-expected).argsort(kind="stable").argsort()]
        if (order == unmoved).all():
            return prior, summary

        def moved(order: Array) -> tuple[Model, Summary]:
            parts = (part.reordered(order, self.learning) for part in prior.parts)
            return Model(*parts), summary.reordered(order)

        # The last stick can suit a heavy component, and so can a small base if one group fills it.
        rivals = [moved(order), (prior, summary)]
        if prior.weights.exchangeable:
            return rivals[0]
        after, before = (each.weights.updated(rows).log_normaliser for each, rows in rivals)
        helps = after >= before - 1e-12 * (np.abs(before) + 1)
        return rivals[0] if helps.all() else moved(np.where(helps[..., None], order, unmoved))

    def blank_state(self) -> State:
        """One with the right types, for a checkpoint to fill in."""
        prior = self.initial(self.first_size)
        summary = prior.empty_summary(self.first_size, self.table.n_columns, len(self.table.groups))
        return State(prior, summary, prior, summary, 0.0, 0.0)
