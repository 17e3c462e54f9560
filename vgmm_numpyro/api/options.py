"""The arguments of `vg.fit`, checked, and the priors that they call for."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from vgmm_numpyro.data.arguments import checked_dtype, checked_tol, one_of, whole_number
from vgmm_numpyro.data.extras import COVARIATES, MEAN_COVARIATES, WEIGHT_COVARIATES
from vgmm_numpyro.data.levels import Levels
from vgmm_numpyro.data.ordering import MOST_CELLS
from vgmm_numpyro.data.table import Names, Table
from vgmm_numpyro.data.ties.grids import row_keys
from vgmm_numpyro.distributions.covariance import FORMS, LOW_RANK
from vgmm_numpyro.errors import InputError, InputTypeError
from vgmm_numpyro.inference.estep.summarised import Past
from vgmm_numpyro.inference.optimise.driver import DEFAULT_TOL, Monitor, Stopping
from vgmm_numpyro.parts.compose import TAILS, origins
from vgmm_numpyro.parts.prior import Prior, Unstated
from vgmm_numpyro.parts.prior_checks import checked_prior, require_known_parts
from vgmm_numpyro.parts.summary import Summary

if TYPE_CHECKING:
    from vgmm_numpyro.api.fit import Fit

METHODS = ("cavi", "svi", "natural")
VARIES = ("weights", "means")
MAX_COMPONENTS, MAX_CLASSES = 10_000, 2000
MAX_COEFFICIENTS = 2000  # of a softmax
MAX_ENTRIES = 2**27  # in one set of the components' parameters, which is then 1 GiB
_AUTO = {"covariance": ["full", "tied", "diagonal", "spherical"], "tails": list(TAILS)}
_CATEGORIES = "categorical columns"
_NEEDS = {
    "slope_precision": MEAN_COVARIATES,
    "logit_scale": WEIGHT_COVARIATES,
    "group_logit_precision": WEIGHT_COVARIATES,
    "level_concentration": _CATEGORIES,
    "level_base": _CATEGORIES,
}
_WIDE, _WIDEST_SEARCH, _COLUMNS_PER_ROW = 32, 128, 2000
_MAX_ITER, _MAX_STEPS, NOISY_TOL = 1000, 30_000, 1e-4


@dataclass(frozen=True)
class Settings:
    """How to fit, as against what model."""

    size: int | None = None
    """K, or None if it is to be found."""
    init: Fit | np.ndarray | None = None
    seed: int = 0
    method: str = "cavi"
    batch_size: int | None = None
    tol: float | None = None
    max_iter: int | None = None
    dtype: str = "float64"
    monitor: Monitor = Monitor()  # noqa: RUF009
    past: Past | None = None
    """Earlier rows, for `Fit.update`."""
    warm_start: Summary | None = None
    """What an update starts from, if an earlier one has seen some of its rows."""
    quick: bool = False
    """Whether to try only the moves that promise a gain."""

    def checked(self, distributed: bool) -> Settings:
        one_of("method", self.method, METHODS)
        if self.method == "cavi" and self.batch_size is not None:
            raise InputError('batch_size needs method="svi" or method="natural"')
        if distributed and (self.method == "svi" or self.batch_size is not None):
            raise InputError('several processes cannot take method="svi" or a batch_size')
        counts = {name: getattr(self, name) for name in ("batch_size", "max_iter")}
        return replace(
            self,
            seed=whole_number("seed", self.seed, 0),
            tol=None if self.tol is None else checked_tol(self.tol),
            dtype=checked_dtype(self.dtype),
            **{name: whole_number(name, n, 1) for name, n in counts.items() if n is not None},  # type: ignore[arg-type]
        )

    @property
    def stopping(self) -> Stopping:
        """`tol` and `max_iter`, or the method's defaults."""
        tol = NOISY_TOL if self.batch_size else DEFAULT_TOL
        steps = _MAX_STEPS if self.batch_size or self.method == "svi" else _MAX_ITER
        return Stopping(tol if self.tol is None else self.tol, self.max_iter or steps)


def rival_priors(prior: Any, vary: Any, grouped: bool, **choices: Any) -> list[Prior]:
    """A prior for each model to try. `choices` replace the prior's fields, and may be "auto"."""
    if not isinstance(prior := Prior() if prior is None else prior, Prior):
        raise InputTypeError(f"prior must be a vg.Prior, not {type(prior).__name__}")
    asked = prior.changed({name: each for name, each in choices.items() if each is not None})
    one_of("covariance", asked.covariance, [*FORMS, "auto"])
    one_of("tails", asked.tails, [*TAILS, "auto"])
    if asked.family is not None and (asked.covariance, asked.tails) != ("full", "gaussian"):
        raise InputError("covariance and tails shape Gaussians, so they cannot go with a family")
    asked = replace(asked, vary=_checked_vary(vary, asked, grouped))
    options = (_AUTO[n] if getattr(asked, n) == "auto" else [getattr(asked, n)] for n in _AUTO)
    rivals = [
        asked.changed(dict(zip(_AUTO, each, strict=True))) for each in itertools.product(*options)
    ]
    require_known_parts(rivals[0])
    # A field of another model is dropped if it came with a fit's prior, and is otherwise a mistake.
    replaced = (asked.tails, asked.family) != (prior.tails, prior.family)
    plain = [
        each.changed(dict.fromkeys(COVARIATES) | {"errors": False, "levels": Levels()})
        for each in rivals
    ]
    wanted = [{*origins(each), *_NEEDS} for each in plain]
    for name in prior.given().keys() - set().union(*wanted):
        if name.startswith("group_") and not (grouped or prior.groups):
            raise InputError(f"prior.{name} needs groups")
        if not name.startswith("group_") and not (replaced and prior.resolution is not None):
            hint = '; pass tails="student"' * (name == "tail_dof")
            raise InputError(f"prior.{name} has no place in a model of these parts{hint}")
    return [_with_only(*pair) for pair in zip(rivals, wanted, strict=True)]


def _with_only(prior: Prior, names: Iterable[str]) -> Prior:
    return prior.changed(dict.fromkeys(prior.given().keys() - set(names)))


def _checked_vary(vary: Any, prior: Prior, grouped: bool) -> tuple[str, ...]:
    if not grouped:
        if vary is not None:
            raise InputError("vary says what differs by group, so it needs groups")
        return ()
    kind = "a family" if prior.family else "low rank" * (prior.covariance == LOW_RANK)
    possible = VARIES[:1] if kind else VARIES
    vary = (prior.vary or possible) if vary is None else vary
    asked = list(vary) if isinstance(vary, list | tuple | set | frozenset) else [vary]
    if not asked:
        raise InputError('vary must name "weights", "means" or both')
    for aspect in asked:
        one_of(f"with {kind}, vary" if kind else "vary", aspect, possible)
    if "weights" in asked and prior.process != "dirichlet":
        raise InputError(
            'weights that vary by group are Dirichlet, and cannot be sticks; pass vary="means"'
        )
    return tuple(aspect for aspect in VARIES if aspect in asked)


def checked_components(components: Any) -> Any:
    if isinstance(components, Mapping | None):
        return components
    if whole_number("components", components, 1) > MAX_COMPONENTS:
        raise InputError(f"components={components} is past the limit of {MAX_COMPONENTS:,}")
    return int(components)


def classes_and_size(
    names: Names, components: Any, init_size: Any, prior: Prior
) -> tuple[Names, Any]:
    """Each component's class, and K from whichever argument states it, or None to find it."""
    classes = _classes(names, components, prior)
    components = len(classes) if isinstance(components, Mapping) else components
    if init_size and components not in (None, init_size):
        raise InputError(f"components={components}, but init has {init_size} components")
    size = checked_components(init_size or components or prior.stated_size or len(classes) or None)
    if size and size < len(classes):
        raise InputError(f"labels needs {len(classes)} components, but there are only {size}")
    return classes and classes + (None,) * (size - len(classes)), size


def _classes(names: Names, components: Any, prior: Prior) -> tuple[Hashable, ...]:
    if len(names) > MAX_CLASSES:
        raise InputError(f"labels holds {len(names):,} classes; the limit is {MAX_CLASSES:,}")
    if not isinstance(components, Mapping):
        recorded = tuple(name for name in prior.classes if name is not None)
        return tuple(sorted(recorded, key=names.index)) if set(recorded) == set(names) else names
    if not names:
        raise InputError("components names classes, so it needs labels")
    if strangers := [name for name in components if name not in names]:
        raise InputError(f"components names {strangers[0]!r}, which is not among the labels")
    sizes = {n: whole_number(f"components[{n!r}]", components.get(n, 1), 1) for n in names}
    return tuple(name for name in names for _ in range(sizes[name]))


def suited_to(
    table: Table, priors: list[Prior], size: int | None, noisy: bool, init: Any
) -> list[Prior]:
    """The checked priors, told of what comes with the rows. "auto" skips those that fail."""
    present = {*table.covariates, *priors[0].covariates, *[_CATEGORIES] * bool(table.levels)}
    for name, keyword in _NEEDS.items():
        if name in priors[0].given() and keyword not in present:
            raise InputError(f"prior.{name} needs {keyword}")
    extras = {keyword: table.covariates.get(keyword) for keyword in COVARIATES} | {"errors": noisy}
    if not table.n_columns:  # Nothing is left for the rivals to differ in.
        priors = [_for_categories_alone(priors[0])]
    checked, errors = [], []
    of_rows = {"groups": table.groups, "classes": table.classes, "missing": table.has_gaps}
    told = [each.with_levels(table.levels).changed(of_rows | extras) for each in priors]
    forms = [_covariances_for(table, each, size, init, len(told) > 2) for each in told]
    for prior in (
        replace(p, covariance=c) for p, own in zip(told, forms, strict=True) for c in own
    ):
        if prior.covariance == LOW_RANK and prior.factor_precision is None:
            prior = replace(prior, max_rank=min(prior.max_rank, table.n_columns))
        try:
            prior = _with_only(prior, origins(prior))
            require_room(size or 1, table, prior)
            checked.append(checked_prior(prior, size, table.n_columns))
        except InputError as error:
            errors.append(error)
    if not checked:
        raise errors[0]
    return checked


def _for_categories_alone(prior: Prior) -> Prior:
    if prior.vary == ("means",):
        raise InputError('every column of x is a category, so only the "weights" can vary')
    return replace(prior, vary=prior.vary[:1], tails="gaussian", covariance="full")


def _covariances_for(
    table: Table, prior: Prior, size: int | None, init: Any, auto: bool
) -> list[str]:
    """One full covariance can explain a wide table's clusters as correlations, and so hide them."""
    free = isinstance(prior.covariance, Unstated) or (auto and prior.covariance == "diagonal")
    has_shape = any(each is not None for each in (prior.scale, prior.dof, prior.family))
    if not free or has_shape or table.classes or size == 1 or not _is_wide(table, size):
        return [str(prior.covariance)]
    plain = prior.tails == "gaussian" and not (prior.mean_covariates or prior.errors)
    start = getattr(getattr(init, "prior", None), "covariance", LOW_RANK)
    return [LOW_RANK] * (plain and "means" not in prior.vary and start == LOW_RANK) + ["diagonal"]


def _is_wide(table: Table, size: int | None) -> bool:
    columns = table.n_columns
    too_few_rows = columns >= _WIDE and _distinct_rows(table) < 2 * columns
    too_slow = columns > _WIDEST_SEARCH and size is None
    transposed = columns > _COLUMNS_PER_ROW * table.n_rows  # Most likely, and refused as such.
    return (too_few_rows or too_slow) and not transposed


def _distinct_rows(table: Table) -> int:
    """Or else all the rows, where they are too many to compare."""
    comparable = not table.processes.distributed and table.values.size <= MOST_CELLS
    return len(np.unique(row_keys(np.asarray(table.values)))) if comparable else table.n_rows


def max_size(table: Table, prior: Prior) -> int:
    """The most components whose parameters would not exhaust memory."""
    by_group = len(table.groups) * (table.n_columns + 1)
    most = min(
        MAX_COMPONENTS, MAX_ENTRIES // max(_entries(table, prior), by_group, len(table.levels))
    )
    return min(most, _most_gated(table, prior))


def _most_gated(table: Table, prior: Prior) -> int:
    """A softmax's coefficients share one covariance, and each group's logits lean on them all."""
    if not prior.weight_covariates:
        return MAX_COMPONENTS
    width, groups = 1 + len(prior.weight_covariates), len(table.groups) * ("weights" in prior.vary)
    return min(MAX_COEFFICIENTS // width, int((MAX_ENTRIES / 16 / (groups * width + 1)) ** 0.5))


def require_room(size: int, table: Table, prior: Prior) -> None:
    columns, limit = table.n_columns, f"{MAX_ENTRIES >> 27} GiB"
    if (entries := size * _entries(table, prior)) > MAX_ENTRIES:
        hint = f" x has only {table.n_rows:,} rows: is it transposed?" * (table.n_rows < columns)
        hint += ' Or pass covariance="low_rank".' * (entries >= size * columns**2)
        raise InputError(
            f"{size} components in {columns:,} columns need {entries / 2**27:,.1f} GiB of "
            f"memory for the covariances alone; the limit is {limit}.{hint}"
        )
    if size > (most := _most_gated(table, prior)):
        raise InputError(
            f"with these weight_covariates and groups, the limit is {most:,} components, "
            f"not {size:,}"
        )
    if size > max_size(table, prior):
        raise InputError(
            f"{len(table.groups):,} groups of {size} components in {columns} columns need more "
            f"than the limit of {limit} for their means alone"
        )


def _entries(table: Table, prior: Prior) -> int:
    if prior.mean_covariates:
        return (table.n_columns + len(prior.mean_covariates)) ** 2
    if prior.covariance == LOW_RANK:
        return table.n_columns * (prior.max_rank + 2)
    return table.n_columns ** (
        2 if prior.family is None and FORMS[prior.covariance].correlated else 1
    )
