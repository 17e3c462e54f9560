"""A model's posterior as a smooth function of one vector, in coordinates that have no funnels.

Under a hierarchical prior, a site's spread changes with the sites above it, and no one step size
suits it. So each coordinate is measured from its conditional posterior: its prior, as a normal,
times a fixed normal that stands for the data below it. That is the centred form where the data
are strong, and the non-centred form where they are weak.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from vgmm_numpyro.errors import InputError
from vgmm_numpyro.ppl.compiling import BRISKLY, QUICKLY
from vgmm_numpyro.ppl.general import traces
from vgmm_numpyro.ppl.general.charts import chart_of
from vgmm_numpyro.ppl.general.traces import Program, Site, Sites
from vgmm_numpyro.support.arrays import Array, Float

_FEW_CELLS = 5000


class Place(NamedTuple):
    """A point in the sites' own charts, with each coordinate's conditional prior there."""

    point: Float[Array, "*draws P"]
    prior_mean: Float[Array, "*draws P"]
    prior_precision: Float[Array, "*draws P"]


class Centring(NamedTuple):
    """The normal that stands for the data below each coordinate."""

    precision: Float[Array, " P"]
    shift: Float[Array, " P"]
    """Its mean times its precision."""
    prior_weight: Float[Array, " P"]
    """1 where the prior counts too, and 0 where the coordinate stays centred."""

    @staticmethod
    def none(size: int) -> Centring:
        return Centring(np.ones(size), np.zeros(size), np.zeros(size))

    def conditional(self, prior_mean: Array, prior_precision: Array) -> tuple[Array, Array]:
        """The mean and deviation that a coordinate is measured from."""
        precision = self.prior_weight * prior_precision + self.precision
        return (
            self.prior_weight * prior_precision * prior_mean + self.shift
        ) / precision, precision**-0.5

    def improved(self, places: Place, gradients: Float[Array, "S P"]) -> Centring:
        """From draws, and the potential's gradients at them in this centring's coordinates."""
        point, mean, prior_precision = places
        slope = gradients / self.conditional(mean, prior_precision)[1]
        slope -= prior_precision * (point - mean)  # What is left is the data's.
        with np.errstate(all="ignore"):
            precision = slope.std(0) / point.std(0)
        known = np.isfinite(precision) & (precision + prior_precision.min(0) > 0)
        new = precision, precision * point.mean(0) - slope.mean(0), 1.0
        return Centring(*(np.where(known, *pair) for pair in zip(new, self, strict=True)))


class Target:
    """The latent sites lie along the vector from the smallest to the largest."""

    def __init__(self, model: Program, start: Sites) -> None:
        self.model, self._shapes = model, dict[str, tuple[int, ...]]()
        first = jax.jit(self._first, compiler_options=QUICKLY)
        self.first_values, points, self._frames = jax.device_get(first(start))
        self.options = BRISKLY if self.outline.cells < _FEW_CELLS else {}
        """For compiling the model."""
        if not points:
            raise InputError("the model has no latent site to infer")
        names = sorted(self._shapes, key=lambda name: math.prod(self._shapes[name]))
        ends = np.cumsum([0, *(points[name].size for name in names)]).tolist()
        self.spans = {name: slice(*ends[n : n + 2]) for n, name in enumerate(names)}
        self.first_point = np.concatenate([points[name].ravel() for name in names])
        self.potential = jax.jit(self._potential)

    def _first(self, start: Sites) -> tuple[Sites, Sites, dict[str, Any]]:
        """Each site starts at the given value, else at its own suggestion or its prior's centre."""
        values, points, frames = {}, {}, {}

        def choose(site: Site) -> Array:
            name, shape, chart = site["name"], traces.shape_of(site), chart_of(site["fn"])
            self._shapes[name] = chart.bijection.inverse_shape(shape)
            point = jnp.nan_to_num(jnp.asarray(chart.centre(), float), posinf=0, neginf=0)
            given = start.get(name, site["infer"].get("start"))
            if given is not None and _broadcasts(jnp.shape(given), shape):
                there = chart.point(jnp.broadcast_to(jnp.asarray(given, float), shape))
                point = jnp.where(jnp.isfinite(there), there, point)
            points[name], frames[name] = jnp.broadcast_to(point, self._shapes[name]), chart.frame
            values[name] = chart.value(points[name])[0]
            return values[name]

        self.outline = traces.Outline.of(traces.run(self.model, choose))  # Known once traced.
        return values, points, frames

    def _potential(self, vector: Array, centring: Centring) -> tuple[Array, tuple[Sites, Place]]:
        """Minus the log density, with the sites' values and the place."""
        values, places, log_volumes = {}, {}, []

        def choose(site: Site) -> Array:
            name = site["name"]
            span, shape = self.spans[name], self._shapes[name]
            chart = chart_of(site["fn"], self._frames[name])
            prior = [jnp.broadcast_to(a, shape).ravel() for a in chart.mean_and_precision()]
            mean, deviation = Centring(*(each[span] for each in centring)).conditional(*prior)
            places[name] = mean + deviation * vector[span], *prior
            values[name], log_volume = chart.value(places[name][0].reshape(shape))
            log_volumes.append(log_volume + jnp.log(deviation).sum())
            return values[name]

        density = traces.log_density(traces.run(self.model, choose)) + sum(log_volumes)
        columns = zip(*(places[name] for name in self.spans), strict=True)
        return -density, (values, Place(*map(jnp.concatenate, columns)))


def _broadcasts(shape: tuple[int, ...], to: tuple[int, ...]) -> bool:
    pairs = zip(shape[::-1], to[::-1], strict=False)
    return len(shape) <= len(to) and all(own in (1, wanted) for own, wanted in pairs)
