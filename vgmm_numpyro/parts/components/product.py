"""Components over measurements and categories together, which are independent within each.

The two factors share the rows' responsibilities and nothing else, so most of this only pairs them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from operator import add, and_, or_
from typing import Any, Self

import numpy as np

from vgmm_numpyro.data.covariates import Covariates
from vgmm_numpyro.data.table import Rows, Table
from vgmm_numpyro.data.units import Units
from vgmm_numpyro.parts.block import Block
from vgmm_numpyro.parts.draws import Chosen
from vgmm_numpyro.parts.interfaces import Collect, Components, Density, Kernel, Learning, Origin
from vgmm_numpyro.parts.prior import Prior
from vgmm_numpyro.parts.summary import Statistics, Summary
from vgmm_numpyro.parts.tree import Tree
from vgmm_numpyro.support.arrays import Array, Float, Int
from vgmm_numpyro.support.values import value


@value
class Pair:
    first: Any
    """Of the measurements."""
    second: Any
    """Of the categories."""

    def each(self, method: str, *arguments: Any) -> list[Any]:
        """Call both factors' method, each with its own half of any argument that has two."""
        return [
            getattr(getattr(self, half), method)(*(_half_of(a, half) for a in arguments))
            for half in ("first", "second")
        ]


def _half_of(argument: Any, half: str) -> Any:
    if isinstance(argument, Summary):
        return replace(argument, statistics=getattr(argument.statistics, half))
    return getattr(argument, half) if isinstance(argument, Pair) else argument


@dataclass(frozen=True)
class ProductKind:
    """Stands for the class of a product, in `compose.py`."""

    first: type[Components]
    second: type[Components]

    def fields(self, prior: Prior) -> dict[str, Origin]:
        return self.second.fields(prior) | self.first.fields(prior)

    def defaults(self, *arguments: Any) -> dict[str, Array]:
        return self.second.defaults(*arguments) | self.first.defaults(*arguments)

    def from_prior(self, prior: Prior) -> Product:
        return Product(self.first.from_prior(prior), self.second.from_prior(prior))

    def units(self, prior: Prior, table: Table, dtype: str) -> Units:
        return self.first.units(prior, table, dtype)


def _paired(method: str) -> Any:
    """A method whose result is the same kind of pair."""
    return lambda self, *arguments: type(self)(*self.each(method, *arguments))


def _combined(method: str, combine: Callable[[Any, Any], Any]) -> Any:
    return lambda self, *arguments: combine(*self.each(method, *arguments))


@value
class Product(Pair, Components):
    updated, improved, constrained = map(_paired, ("updated", "improved", "constrained"))
    rescaled, resized, reordered = map(_paired, ("rescaled", "resized", "reordered"))
    guessed, for_intervals = map(_paired, ("guessed", "for_intervals"))

    kl, log_evidence = _combined("kl", add), _combined("log_evidence", add)
    log_hyperprior, cost_of_learning = (
        _combined("log_hyperprior", add),
        _combined("cost_of_learning", add),
    )
    squared_length, separations = _combined("squared_length", add), _combined("separations", add)
    features, cuts = _combined("features", add), _combined("cuts", add)
    to_prior, unconstrained = _combined("to_prior", or_), _combined("unconstrained", or_)
    log_densities = _combined("log_densities", or_)
    has_latents, compiles = _combined("has_latents", or_), _combined("compiles", and_)

    echoes_latents, algebra = _combined("echoes_latents", or_), _combined("algebra", add)

    joined = _combined("joined", lambda *both: ProductStatistics(*both))
    density = _combined("density", lambda *both: ProductDensity(*both))
    statistics = _combined("statistics", lambda *both: ProductStatistics(*both))
    sample, with_doubt_of_prior = (
        _combined(name, lambda *both: ProductDraws(*both))
        for name in ("sample", "with_doubt_of_prior")
    )
    coordinates = _combined("coordinates", lambda *both: ProductCoordinates(*both))

    fields = defaults = from_prior = NotImplemented  # See `ProductKind`.

    @property
    def measured(self) -> Any:
        return self.first

    @property
    def categories(self) -> Any:
        return self.second

    @property
    def title(self) -> str:  # type: ignore[override]
        return f"{self.first.title} and categorical"

    @property
    def rows_at_a_time(self) -> int:  # type: ignore[override]
        return self.first.rows_at_a_time

    @property
    def mean(self) -> Array:
        return self.first.mean

    @property
    def variances(self) -> Array:
        return self.first.variances

    @property
    def covariates(self) -> dict[str, Covariates]:
        return self.first.covariates

    @property
    def exchangeable(self) -> bool:
        return self.first.exchangeable

    def density_like(self, other: Components) -> Density:
        return ProductDensity(
            self.first.density_like(other.measured), self.second.density_like(other)
        )

    def feasible(self, summary: Summary) -> tuple[ProductStatistics, Array]:
        statistics, possible = zip(*self.each("feasible", summary), strict=True)
        return ProductStatistics(*statistics), possible[0] & possible[1]

    def realigned(self, summary: Summary, learning: Learning) -> tuple[Product, Statistics]:
        priors, statistics = zip(*self.each("realigned", summary, learning), strict=True)
        return Product(*priors), ProductStatistics(*statistics)

    def views(self, table: Table, thorough: bool) -> list[Array]:
        """Both together, and the measurements alone, which idle categories cannot mislead."""
        measured, [levels] = self.each("views", table, thorough)
        return [np.r_[measured[0], levels], *measured]

    def predictive(self, prior: Self, missed: Array) -> Any:
        return self.first.predictive(prior.first, missed)

    def tree(self, prior: Self, summary: Summary, noise: Array, beside: Any = None) -> Tree:
        beside = self.second.borders(prior.second, _half_of(summary, "second"))
        return self.first.tree(prior.first, _half_of(summary, "first"), noise, beside)


@value
class ProductStatistics(Pair):
    merged, repeated, rescaled = map(_paired, ("merged", "repeated", "rescaled"))

    @property
    def mean(self) -> Float[Array, "*batch K D+L"]:
        return np.concatenate([self.first.mean, self.second.mean], axis=-1)

    @property
    def scatter(self) -> Array:
        return self.first.scatter

    def widened(self, squares: Array) -> ProductStatistics:
        return replace(self, first=self.first.widened(squares))


@value
class ProductDensity(Pair, Density):
    __call__, total = _combined("__call__", add), _combined("total", add)
    is_accurate = _combined("is_accurate", and_)

    def kernel(self, table: Table, dtype: str, compiled: bool) -> tuple[Kernel, Array]:
        (first, by_group), (second, _) = self.each("kernel", table, dtype, compiled)
        return ProductKernel(first, second), by_group

    def with_misfit(self, rows: Rows) -> tuple[Array, Array]:
        density, misfit = self.first.with_misfit(rows)
        return density + self.second(rows), misfit

    def shifted(self, offset: Array, group: Array) -> ProductDensity:
        return replace(self, first=self.first.shifted(offset, group))


@value
class ProductKernel(Pair, Kernel):
    statistics = _combined("statistics", ProductStatistics)

    def __call__(self, block: Block, by_run: Array) -> tuple[Array, Collect]:
        (first, of_first), (second, of_second) = self.each("__call__", block, by_run)

        def collect(shares: Array, sparse: bool) -> tuple[dict[str, Array], Array]:
            sums, by_run = of_first(shares, sparse)
            return sums | of_second(shares, sparse)[0], by_run

        return first + second, collect


@value
class ProductDraws(Pair):
    rescaled = _paired("rescaled")
    density, variables = _combined("density", ProductDensity), _combined("variables", or_)

    @property
    def mean(self) -> Array:
        return self.first.mean

    def rows(self, labels: Int[Array, "S N"], like: Rows, rng: np.random.Generator) -> Array:
        return np.concatenate(self.each("rows", labels, like, rng), axis=-1)


@value
class ProductCoordinates(Pair):
    """The first's vector, and then the second's without its leading 1."""

    @property
    def size(self) -> int:
        return self.first.size + self.second.size - 1

    @property
    def group_size(self) -> int:
        return self.first.group_size

    def of_rows(
        self, rows: Rows, chosen: Chosen, draws: int, rng: np.random.Generator
    ) -> Iterator[Array]:
        for first, second in zip(*self.each("of_rows", rows, chosen, draws, rng), strict=True):
            yield np.r_[first, second[1:]]

    def added(self, statistics: ProductStatistics, sums: Array, group_sums: Array) -> Any:
        first, second = (
            sums[..., : self.first.size],
            np.delete(sums, np.s_[1 : self.first.size], -1),
        )
        return ProductStatistics(
            self.first.added(statistics.first, first, group_sums),
            self.second.added(statistics.second, second, group_sums),
        )

    def coefficients(self, posteriors: Product) -> tuple[Array, Array]:
        (first, by_group), (second, _) = self.each("coefficients", posteriors)
        return np.concatenate([first, second[..., 1:]], axis=-1), by_group
