"""What inference asks of a kind of weights, and of a kind of component.

One class stands for both a part's prior and its posterior, since they are conjugate. Its arrays may
have leading `*batch` axes, so that rival fits step together. A method with a body is optional.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from vgmm_numpyro.data.covariates import Covariates
from vgmm_numpyro.data.table import Rows, Table
from vgmm_numpyro.data.units import Rescaling, Units
from vgmm_numpyro.parts.gate import Gate
from vgmm_numpyro.parts.prior import Prior
from vgmm_numpyro.parts.summary import Statistics, Summary
from vgmm_numpyro.parts.tree import Tree
from vgmm_numpyro.support.arrays import Array, Float, Int
from vgmm_numpyro.support.linalg import sum_by_group
from vgmm_numpyro.support.values import map_arrays, take

if TYPE_CHECKING:
    from vgmm_numpyro.parts.block import Block
    from vgmm_numpyro.parts.draws import ComponentDraws, Coordinates

Origin = Literal["constant", "estimated", "learned"]
"""Where a field of the prior comes from if it is left out: estimated once, or learned as we go."""


class Learning(NamedTuple):
    """What empirical Bayes is to learn."""

    fields: frozenset[str]
    n_rows: float
    """How many rows it learns from, with every copy counted."""
    given: Prior
    """The prior as the user gave it."""
    tentative: bool = False
    """Whether the summary is a proposal, which only guesses at its groups."""
    rough: bool = False
    """Whether a quicker step will do, though it may lower the evidence a little."""


class Part(ABC):
    """What weights and components have in common."""

    @classmethod
    @abstractmethod
    def fields(cls, prior: Prior) -> dict[str, Origin]:
        """The numeric fields of `Prior` that this part reads."""

    @classmethod
    @abstractmethod
    def defaults(cls, prior: Prior, table: Table, units: Units) -> dict[str, Array]:
        """A value for each of those fields. A learned one starts from it."""

    @classmethod
    @abstractmethod
    def from_prior(cls, prior: Prior) -> Self:
        """The part's prior, from a `Prior` that has all those fields."""

    @abstractmethod
    def updated(self, summary: Summary) -> Self:
        """The best posterior under this prior, for the assignments behind `summary`."""

    @abstractmethod
    def kl(self, other: Self) -> Float[Array, "*batch"]:
        """KL(self | other)."""

    @abstractmethod
    def unconstrained(self, prior: Self) -> dict[str, Array]:
        """A posterior's parameters, free of units and of limits, for SVI and linear response."""

    @abstractmethod
    def constrained(self, free: dict[str, Array]) -> Self:
        """The inverse of `unconstrained`, under this prior."""

    @abstractmethod
    def log_densities(self, draws: Any) -> dict[str, Float[Array, " S"]]:
        """This prior's, for each of its NumPyro sites, at S draws such as `sample` makes."""

    @property
    def exchangeable(self) -> bool:
        """Whether this prior treats all the components alike."""
        return True

    @property
    def covariates(self) -> dict[str, Covariates]:
        """Those that it reads from each row's extras, by keyword."""
        return {}

    # For a part that learns some of its prior:

    def guessed(self, summary: Summary, learning: Learning) -> Self:
        """This initial prior, moved to where learning from `summary` had better start."""
        return self

    def improved(self, summary: Summary, posterior: Self, learning: Learning) -> Self:
        """A prior with no lower evidence plus hyperprior. `posterior` made `summary`."""
        return self

    def log_hyperprior(self, summary: Summary, learning: Learning) -> Float[Array, "*batch"]:
        return 0.0

    def cost_of_learning(self, summary: Summary, learning: Learning) -> float:
        """What to charge for the learned fields, when other kinds of model are rivals."""
        return 0.0

    def to_prior(self, learning: Learning) -> dict[str, Array]:
        """The learned fields' values, as `Prior` has them."""
        return {}

    def resized(self, initial: Self, summary: Summary, learning: Learning) -> Self:
        """This prior for another K, given the `initial` one for that K."""
        return self

    def reordered(self, order: Int[Array, "*batch K"], learning: Learning) -> Self:
        """This prior, with what it learned about each component moved as the components are."""
        return self


class Weights(Part):
    """How the rows are shared among the components. K is the last axis of each array."""

    concentration: Array
    """In a prior, it is larger for a component that is expected to be heavier."""
    by_group: ClassVar[bool] = False
    conjugate: ClassVar[bool] = True
    """If not, the summary holds an `Expansion`, and a whole update may overshoot."""

    @property
    @abstractmethod
    def mean(self) -> Float[Array, "*batch *G K"]:
        """E[pi]."""

    @property
    @abstractmethod
    def expected_log(self) -> Float[Array, "*batch *G K"]:
        """E[ln pi]."""

    @property
    @abstractmethod
    def log_normaliser(self) -> Float[Array, "*batch"]:
        """Of the density of pi. An update raises it by the log evidence of the assignments."""

    @abstractmethod
    def sample(self, rng: np.random.Generator) -> tuple[Float[Array, "*batch *G K"], Gate | None]:
        """One draw from each of the batch, and its `gate`."""

    def gate(self) -> Gate | None:
        """How they change from row to row under this posterior, if they do."""
        return None

    def predictive(self, prior: Self) -> Any:
        """With a gate, the weights of new rows. See `Predictive.gate`."""
        return None

    def stand_ins(self, summary: Summary) -> Table | None:
        """With a gate, a few weighted rows whose features lie about as the summary's did."""
        return None

    def expanded(self, summary: Summary) -> Summary:
        """A proposed summary, with what an update needs and only an E-step would give it."""
        return summary

    def relabelled(self, order: Int[Array, " K"]) -> Self:
        return map_arrays(lambda array: array[..., order], self)

    def cost_of_stopping(self, n_rows: float) -> Float[Array, "*batch"]:
        """What this prior leaves unpaid by having only K components, when K is being chosen."""
        return 0.0

    def with_group_axis(self, array: Array) -> Float[Array, "*batch K G"]:
        """An array like `mean`, with an axis of groups last. G is 1 unless the weights vary."""
        return array.mT if self.by_group else array[..., None]


class Components(Part):
    """What each component's rows are drawn from. K is the first axis after the batch's."""

    mean: Float[Array, "*batch K D"]
    title: ClassVar[str]
    """The kind's name in a printed fit."""
    printed: ClassVar[str] = "mean (standard deviation)"
    """What `mean` and the root of `variances` are called there."""

    rows_at_a_time: ClassVar[int] = 64
    """The fewest rows that `statistics` should be given at once."""

    @classmethod
    def units(cls, prior: Prior, table: Table, dtype: str) -> Units:
        """The units to fit in."""
        return Units.unchanged(table.n_columns)

    @property
    def measured(self) -> Any:
        """The components of the columns that are measurements, or None."""
        return self

    @property
    def categories(self) -> Any:
        """Those of the categorical columns, or None."""
        return None

    def rescaled(self, change: Rescaling) -> Self:
        return self

    @abstractmethod
    def density(self) -> Density:
        """E[ln p(row | component)] under this posterior."""

    @abstractmethod
    def density_like(self, other: Components) -> Density:
        """A density of this prior's kind, like that of another fit's posterior, to start from."""

    @abstractmethod
    def statistics(self, table: Table, shares: Float[Array, "K N"]) -> Statistics:
        """Of a few rows whose weight in each component is known, with no posterior to go by."""

    @abstractmethod
    def log_evidence(self, summary: Summary) -> Float[Array, "*batch K"]:
        """Of each component's rows under this prior. It only ranks moves, so it may be rough."""

    def joined(self, first: Summary, second: Summary) -> Statistics:
        """A start for a merge of each of the first's components with that of the second."""
        return first.statistics.merged(second.statistics)

    @abstractmethod
    def separations(self) -> Float[Array, "K K"]:
        """How unlike each two components are. The nearest are candidates for a merge."""

    @abstractmethod
    def cuts(self, prior: Self, k: int, own: Table, rng: np.random.Generator) -> list[Array]:
        """Ways to divide component k's rows, which `own` stands for. Each marks one side."""

    def splits(
        self, prior: Self, summary: Summary, k: int, own: Table, rng: np.random.Generator
    ) -> list[Splits]:
        """The summaries of such cuts. Each list is ranked apart."""
        cuts = self.cuts(prior, k, own, rng)
        return [Splits(both := take(self, [k]).halves(own, cuts), both)] if cuts else []

    def halves(self, table: Table, cuts: list[Array]) -> Summary:
        """A batch with K = 2: the rows on each side of each cut."""
        shares = np.stack([side for cut in cuts for side in (cut, ~cut)]) * table.copies
        groups, count = len(table.groups), shares.sum(1)
        by_group = sum_by_group(shares[..., None], table.group, groups)[..., 0] if groups else None
        each = Summary(count, 0 * count, self.statistics(table, shares), by_group)
        return map_arrays(lambda a: a.reshape(len(cuts), 2, *a.shape[1:]), each)

    @abstractmethod
    def predictive(self, prior: Self, missed: Float[Array, "K G D"] | None) -> Any:
        """What new rows follow. See `Predictive.components`."""

    @abstractmethod
    def sample(self, rng: np.random.Generator) -> ComponentDraws:
        """One draw of the parameters from each of the batch."""

    @abstractmethod
    def coordinates(self, table: Table) -> Coordinates:
        """The statistics as one vector, for linear response."""

    @property
    @abstractmethod
    def variances(self) -> Float[Array, "K D"]:
        """What is printed beside `mean`."""

    def tree(self, prior: Self, summary: Summary, noise: Array, beside: Any = None) -> Tree:
        """Over the active components, whose rows have this noise. By default, none are joined.

        `beside` is what any categorical columns say of the borders between them.
        """
        leaves = summary.active
        counts, distances = summary.count[leaves], self.separations()[np.ix_(leaves, leaves)]
        nowhere = np.zeros(distances.shape, bool)
        return Tree(leaves, counts, distances + distances.T, leaves, counts, nowhere)

    def for_intervals(self, summary: Summary, learned: frozenset[str]) -> Self:
        """This prior, with these fields typical of their posterior, where their peak is not."""
        return self

    def with_doubt_of_prior(
        self,
        draws: Any,
        posterior: Self,
        summary: Summary,
        learned: frozenset[str],
        rng: np.random.Generator,
    ) -> ComponentDraws:
        """The posterior's draws, widened because these fields of this prior are only estimates."""
        return draws

    def views(self, table: Table, thorough: bool) -> list[Float[Array, "D N"]]:
        """The rows as k-means should see them, in a few ways or in more. Gaps stand at 0."""
        return [np.nan_to_num(table.scaled())]

    def features(self, columns: int) -> int:
        """About how many numbers the kernel makes of each row, so that blocks fit the cache."""
        return columns + 1

    def algebra(self, columns: int) -> float:
        """About how many multiplications it takes to factorise one component's matrices."""
        return float(self.features(columns) ** 1.5)

    def compiles(self, table: Table) -> bool:
        """Whether JAX can make a quicker kernel for many such rows."""
        return True

    def has_latents(self, table: Table) -> bool:
        """Whether rows have hidden values besides their component."""
        return False

    def echoes_latents(self, table: Table) -> bool:
        """Whether those only echo the posterior, so that the ascent crawls and intervals widen."""
        return self.has_latents(table)

    def realigned(self, summary: Summary, learning: Learning) -> tuple[Self, Statistics]:
        """This prior and the statistics, with any hidden values on axes that raise the bound."""
        return self, summary.statistics

    def squared_length(self, change: Summary, summary: Summary) -> Float[Array, "*batch K"]:
        """Of a change in the statistics, in its own standard errors under this posterior."""
        return 0 * summary.count

    def feasible(self, summary: Summary) -> tuple[Statistics, Array]:
        """Extrapolated statistics, mended, and for each component whether rows could have them."""
        return summary.statistics, np.zeros(summary.count.shape, bool)


class Splits(NamedTuple):
    """Several ways to divide one component, as batches of summaries with K = 2."""

    judged: Summary
    """What the gain of each is guessed from."""
    proposed: Summary


class Density(ABC):
    """Each component's log density, as a function of rows."""

    @abstractmethod
    def __call__(self, rows: Rows) -> Float[Array, "*batch K N"]:
        """With any hidden values integrated out. The guide runs this under JAX."""

    @abstractmethod
    def total(self, summary: Summary) -> Float[Array, "*batch K J"]:
        """Component k's sum over the rows of the summary's component j.

        It may leave out what depends only on how the rows' hidden values were filled in.
        """

    @abstractmethod
    def kernel(self, table: Table, dtype: str, compiled: bool) -> tuple[Kernel, Array]:
        """Its form for the E-step, and any (K, G, A) terms that differ by group."""

    def with_misfit(self, rows: Rows) -> tuple[Float[Array, "K N"], Float[Array, "K N"]]:
        """Roughly the density, and by how many deviations each row fits worse than is usual."""
        return (density := self(rows)), 0 * density

    def is_accurate(self, statistics: Statistics, dtype: str) -> bool:
        """Whether an E-step in `dtype` had the digits for these rows."""
        return dtype == "float64"


Collect = Callable[[Array, bool], tuple[dict[str, Array], Array]]
"""From a block's (K, B) weighted responsibilities to its sums, and any (K, U, A) sums by run.

The sums may include the "count", where that comes free. If it is told to be sparse, it leaves some
sums to `Kernel.sparse_sums`, and returns the rows' weights in place of the sums by run.
"""


class Kernel(ABC):
    """A density's arithmetic on one block of rows. The same lines run on NumPy and under `jit`."""

    @abstractmethod
    def __call__(self, block: Block, by_run: Array) -> tuple[Float[Array, "*batch K B"], Collect]:
        """The density at each row, and how to sum their statistics. `by_run` is (K, U, A)."""

    @abstractmethod
    def statistics(self, sums: dict[str, Array], by_group: Array, table: Table) -> Statistics:
        """From the sums over all the blocks."""

    def most_sparse_shares(self, table: Table, dtype: str) -> float:
        """If rows share in less than this part of the components, `sparse_sums` is quicker."""
        return 0

    def sparse_sums(self, table: Table, shares: Array) -> dict[str, Array]:
        """The sums that a sparse `Collect` left out, with how many shares were "taken"."""
        raise NotImplementedError
