"""Conjugate components of any `Family`. Everything here is linear in its statistics."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import field, replace
from typing import Any, Self

import numpy as np

from vgmm_numpyro.data.sampling import gather_sample
from vgmm_numpyro.data.scaling import SAMPLE_ROWS
from vgmm_numpyro.data.table import Rows, Table
from vgmm_numpyro.data.units import Rescaling, Units
from vgmm_numpyro.errors import InputError
from vgmm_numpyro.parts.block import Block
from vgmm_numpyro.parts.components import family_checks
from vgmm_numpyro.parts.components.bisection import bisections, spikes
from vgmm_numpyro.parts.components.family_checks import name_of
from vgmm_numpyro.parts.draws import Chosen
from vgmm_numpyro.parts.family import Family
from vgmm_numpyro.parts.interfaces import Collect, Components, Density, Kernel, Origin
from vgmm_numpyro.parts.prior import Prior
from vgmm_numpyro.parts.summary import PlainSums, Summary
from vgmm_numpyro.support.arrays import Array, Float, Int, namespace
from vgmm_numpyro.support.diagonal import Diagonal
from vgmm_numpyro.support.forks import float64
from vgmm_numpyro.support.linalg import TINY, one_hot, stacked_product, with_ones
from vgmm_numpyro.support.values import STATIC, value

_ROWS_TO_CHECK_BY = 7


def features(family: Family, x: Float[Array, "D N"], seen: Array) -> tuple[Array, Array]:
    """The (N, C, S) statistics of each row's C cells, and its log base. A gap has neither."""
    xp = namespace(x)
    cells, seen = (x.T, seen.T) if family.by_column else (x.T[:, None], seen.T[:, :1])
    with np.errstate(all="ignore"):  # Padding and gaps may hold what the family does not allow.
        statistics, log_base = family.statistics(cells), family.log_base(cells)
    return xp.where(seen[..., None], statistics, 0), xp.where(seen, log_base, 0).sum(-1)


def _checked_features(family: Family, x: Float[Array, "D N"]) -> tuple[Array, Array]:
    statistics, log_base = features(family, x, ~np.isnan(x))
    usable = np.isfinite(log_base) & np.isfinite(statistics).all((1, 2))
    if not family.by_column and np.isnan(x).any():
        raise InputError(f"x has a missing value, and {name_of(family)} describes only whole rows")
    if not usable.all():
        row = x[:, usable.argmin()].tolist()
        raise InputError(f"x holds the row {row}, which {name_of(family)} does not allow")
    return statistics, log_base


@value
class FamilySums(PlainSums):
    count: Float[Array, "*batch K"]
    sums: Float[Array, "*batch K C S"]
    log_base: Float[Array, "*batch K"]

    @property
    def mean(self) -> Float[Array, "*batch K C*S"]:
        return _flat(self.sums) / (self.count[..., None] + TINY)


@value
class FamilyComponents(Components):
    """A prior has K = 1. There are C = D cells to a row, or one if the family is not by column."""

    hyperparameters: Float[Array, "*batch K C S"]
    family: Family = field(metadata=STATIC)
    printed = "the parameter's posterior mean (standard deviation)"

    @classmethod
    def fields(cls, prior: Prior) -> dict[str, Origin]:
        return {"hyperparameters": "estimated", "resolution": "constant"}

    @classmethod
    def defaults(cls, prior: Prior, table: Table, units: Units) -> dict[str, Array]:
        family, hyper, source = prior.family, prior.hyperparameters, "prior.hyperparameters"
        family_checks.require_shapes(family, table.n_columns)
        with table.processes.failing_together():
            for index in table.slices():
                _checked_features(family, table.picked(index).scaled())
        x = gather_sample(table, SAMPLE_ROWS, np.random.default_rng(0)).scaled()
        statistics, _ = _checked_features(family, x[:, :_ROWS_TO_CHECK_BY])
        if hyper is None:
            hyper, source = np.asarray(family.default_prior(x.T), np.float64), "default_prior"
        if hyper.shape not in (shape := statistics.shape[1:], shape[1:]):
            raise InputError(f"{source} must be {shape[1:]} or {shape}, not {hyper.shape}")
        if not np.isfinite(family.log_normaliser(hyper)).all():
            raise InputError(f"{name_of(family)} does not allow the hyperparameters {hyper}")
        family_checks.require_gradient(family, hyper, statistics)
        return {"hyperparameters": np.full(shape, hyper), "resolution": np.zeros(table.n_columns)}

    @classmethod
    def from_prior(cls, prior: Prior) -> Self:
        cells, hyper = len(prior.resolution) if prior.family.by_column else 1, prior.hyperparameters
        return cls(namespace(hyper).broadcast_to(hyper, (1, cells, hyper.shape[-1])), prior.family)

    def density(self) -> FamilyDensity:
        return FamilyDensity(self.family.expected_natural(self.hyperparameters), self.family)

    def density_like(self, other: Components) -> Density:
        if not (isinstance(other, FamilyComponents) and type(other.family) is type(self.family)):
            raise InputError("init is a fit of another family; pass its responsibilities instead")
        return other.density()

    def updated(self, summary: Summary) -> Self:
        return replace(self, hyperparameters=self.hyperparameters + summary.statistics.sums)

    def kl(self, other: Self) -> Float[Array, "*batch"]:
        own = self.hyperparameters
        others = other.hyperparameters
        normaliser = self.family.log_normaliser
        slope = ((own - others) * self.family.expected_natural(own)).sum(-1)
        return (slope - normaliser(own) + normaliser(others)).sum((-2, -1))

    def statistics(self, table: Table, shares: Float[Array, "K N"]) -> FamilySums:
        statistics, log_base = features(self.family, x := table.scaled(), ~np.isnan(x))
        return FamilySums(shares.sum(1), np.tensordot(shares, statistics, 1), shares @ log_base)

    def log_evidence(self, summary: Summary) -> Float[Array, "*batch K"]:
        normaliser, hyper = self.family.log_normaliser, self.hyperparameters[0]
        return (normaliser(hyper + summary.statistics.sums) - normaliser(hyper)).sum(-1)

    def separations(self) -> Float[Array, "K K"]:
        """The squared distances between the natural parameters."""
        natural = _flat(self.density().natural)
        return ((natural[:, None] - natural) ** 2).sum(-1)

    def cuts(self, prior: Self, k: int, own: Table, rng: np.random.Generator) -> list[Array]:
        x = own.scaled()
        x = np.where(
            np.isnan(x), np.nansum(x, 1)[:, None] / ((~np.isnan(x)).sum(1)[:, None] + TINY), x
        )
        root = Diagonal(1 / (x.std(1) + 1e-9))
        return bisections(x, own.weights, root, root, own.noise) + spikes(x, own.weights)

    def predictive(self, prior: Self, missed: Array) -> FamilyPredictive:
        return FamilyPredictive(self)

    def sample(self, rng: np.random.Generator) -> FamilyDraws:
        family, theta = self.family, _drawn(self.family.prior, self.hyperparameters, rng)
        # Only draws use `natural`, so no bound would show a mistake in it.
        family_checks.require_likelihood(family, theta[0], _drawn(family.likelihood, theta[0], rng))
        return FamilyDraws(theta, family)

    def log_densities(self, draws: FamilyDraws) -> dict[str, Array]:
        with float64():
            each = np.asarray(self.family.prior(self.hyperparameters).log_prob(draws.theta))
        return {self.family.site: each.sum((1, 2))}

    def coordinates(self, table: Table) -> FamilyCoordinates:
        return FamilyCoordinates(self, len(table.groups))

    def features(self, columns: int) -> int:
        return int(np.prod(self.hyperparameters.shape[-2:]))

    def unconstrained(self, prior: Self) -> dict[str, Array]:
        with np.errstate(all="ignore"):
            free = self.family.unconstrained(self.hyperparameters)
        if isinstance(free, np.ndarray) and not np.isfinite(free).all():
            raise InputError(
                f"{self.title} needs unconstrained and constrained methods that suit its "
                "hyperparameters; the default ones need them to be positive"
            )
        return {"hyperparameters": free}

    def constrained(self, free: dict[str, Array]) -> Self:
        return replace(self, hyperparameters=self.family.constrained(free["hyperparameters"]))

    @property
    def title(self) -> str:  # type: ignore[override]
        return name_of(self.family)

    @property
    def mean(self) -> Float[Array, "K D"]:
        """Of theta, as is the next."""
        return self._moment("mean")

    @property
    def variances(self) -> Float[Array, "K D"]:
        return self._moment("variance")

    def _moment(self, name: str) -> np.ndarray:
        with float64():
            moment = np.asarray(getattr(self.family.prior(self.hyperparameters), name))
        return moment.reshape(len(moment), -1)


@value
class FamilyDensity(Density):
    natural: Float[Array, "*batch K C S"]
    family: Family = field(metadata=STATIC)

    def __call__(self, rows: Rows) -> Float[Array, "*batch K N"]:
        statistics, log_base = features(self.family, rows.x, ~namespace(rows.x).isnan(rows.x))
        return stacked_product(_flat(self.natural), _flat(statistics).T) + log_base

    def total(self, summary: Summary) -> Float[Array, "*batch K J"]:
        return _flat(self.natural) @ _flat(summary.statistics.sums).T + summary.statistics.log_base

    def kernel(self, table: Table, dtype: str, compiled: bool) -> tuple[Kernel, Array]:
        return FamilyKernel(self.natural, self.family), None


@value
class FamilyKernel(Kernel):
    natural: Float[Array, "*batch K C S"]
    family: Family = field(metadata=STATIC)

    def statistics(self, sums: dict[str, Array], by_group: Array, table: Table) -> FamilySums:
        return FamilySums(sums["count"], sums["sums"].reshape(self.natural.shape), sums["log_base"])

    def __call__(self, block: Block, by_run: Array) -> tuple[Array, Collect]:
        seen = namespace(block.rows).broadcast_to(block.weight > 0, block.rows[1:].shape)
        if block.gaps is not None:
            seen = seen & block.for_each_row(~one_hot(block.gaps, len(seen)).any(-2).T)
        statistics, log_base = features(self.family, block.rows[1:], seen)

        def collect(shares: Array, sparse: bool) -> tuple[dict[str, Array], Array]:
            sums = stacked_product(shares, _flat(statistics))
            return {"sums": sums, "log_base": shares @ log_base}, None

        return stacked_product(_flat(self.natural), _flat(statistics).T) + log_base, collect


@value
class FamilyPredictive:
    posterior: FamilyComponents
    shaped_by_group = False

    def log_prob(self, rows: Rows) -> Float[Array, "K N"]:
        """The ratio of the evidence with the row to that without."""
        family, hyper = self.posterior.family, self.posterior.hyperparameters[:, None]
        statistics, log_base = _checked_features(family, rows.x)
        ratios = family.log_normaliser(hyper + statistics) - family.log_normaliser(hyper)
        return ratios.sum(-1) + log_base

    def sample(self, rng: np.random.Generator, counts: Int[Array, " K"]) -> Float[Array, "N D"]:
        family, hyper = self.posterior.family, self.posterior.hyperparameters.repeat(counts, 0)
        rows = _drawn(family.likelihood, _drawn(family.prior, hyper, rng), rng)
        return rows if family.by_column else rows[:, 0]

    def of_group(self, group: int) -> FamilyPredictive:
        return self

    def _refused(self, *_: Any) -> Any:
        raise InputError(f"this needs Gaussian or Student-t components, not {self.posterior.title}")

    completed = conditioned = marginal = _refused
    mean = covariance = property(_refused)


@value
class FamilyDraws:
    theta: Float[Array, "S K C ..."]
    family: Family = field(metadata=STATIC)

    @property
    def mean(self) -> Float[Array, "S K D"]:
        return self.theta.reshape(*self.theta.shape[:2], -1)

    def density(self) -> FamilyDensity:
        return FamilyDensity(self.family.natural(self.theta), self.family)

    def rows(self, labels: Int[Array, "S N"], like: Rows, rng: np.random.Generator) -> Array:
        theta = self.theta[np.arange(len(labels))[:, None], labels]
        return _drawn(self.family.likelihood, theta, rng).reshape(*labels.shape, -1)

    def rescaled(self, change: Rescaling) -> FamilyDraws:
        return self

    def variables(self) -> dict[str, Array]:
        return {self.family.site: self.theta if self.family.by_column else self.theta[:, :, 0]}


@value
class FamilyCoordinates:
    posterior: FamilyComponents
    groups: int
    group_size = 1

    @property
    def size(self) -> int:
        return 1 + self.posterior.features(0)

    def of_rows(
        self, rows: Rows, chosen: Chosen, draws: int, rng: np.random.Generator
    ) -> Iterator[Array]:
        statistics, _ = features(self.posterior.family, rows.x, ~np.isnan(rows.x))
        yield with_ones(_flat(statistics)[chosen[1]].T)

    def added(self, statistics: FamilySums, sums: Array, group_sums: Array) -> FamilySums:
        own = sums[..., 1:].reshape(len(sums), *statistics.sums.shape)
        return statistics.merged(FamilySums(sums[..., 0], own, 0))

    def coefficients(self, posteriors: FamilyComponents) -> tuple[Array, Array]:
        natural = _flat(posteriors.density().natural)
        by_group = np.zeros((*natural.shape[:2], self.groups, 1))
        return np.pad(natural, [(0, 0), (0, 0), (1, 0)]), by_group


def _flat(array: Float[Array, "... C S"]) -> Array:
    return array.reshape(*array.shape[:-2], array.shape[-2] * array.shape[-1])


def _drawn(distribution: Any, parameters: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    import jax

    with float64():
        key = jax.random.key(rng.integers(2**31))
        return np.array(distribution(jax.numpy.asarray(parameters)).sample(key), np.float64)
