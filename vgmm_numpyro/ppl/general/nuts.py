"""NumPyro's NUTS, after a short warm-up that learns the centring, the metric and the step size."""

from __future__ import annotations

import math
import time
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.infer.hmc import hmc
from numpyro.infer.util import ParamInfo

from vgmm_numpyro.errors import InputError
from vgmm_numpyro.ppl.general.metric import Metric
from vgmm_numpyro.ppl.general.target import Centring, Place, Target
from vgmm_numpyro.ppl.general.traces import Sites
from vgmm_numpyro.support.arrays import Array
from vgmm_numpyro.support.values import collected

_ACCEPTANCE, _DEPTHS = 0.85, (4, 10)
_UNKNOWN = np.float64(1e300)  # A potential so high that any path leaves it.
_PROBES, _TUNING_DRAWS = 20, 60


class _Window(NamedTuple):
    """Some draws of the warm-up, and what is learned from them besides each coordinate's width."""

    draws: int
    short: bool = False
    """Short paths shed a poor start's energy without leaping to another labelling."""
    correlate: bool = True
    recentre: bool = False


_WARM_UP = (
    *[_Window(10, short=True, correlate=False)] * 2,
    *[_Window(15, short=True)] * 3,
    _Window(30, short=True, recentre=True),
    _Window(20, short=True),
    _Window(50, recentre=True),
    _Window(30),
    _Window(80),
)


class Draw(NamedTuple):
    state: ParamInfo
    """In the metric's white coordinates."""
    values: Sites
    place: Place
    statistics: Sites


class Sampler:
    """Making one compiles it and warms it up. Its coordinates then suit SVI too."""

    def __init__(self, target: Target, rng: np.random.Generator) -> None:
        self.target, self.rng, size = target, rng, len(target.first_point)
        self.centring, self.step = Centring.none(size), 0.5 * size**-0.25
        self.metric = Metric.uncorrelated(target.first_point, np.full(size, 1e-3))
        began = time.perf_counter()
        zero = np.zeros(size)
        example = ParamInfo(zero, _UNKNOWN, zero), (self.metric, self.centring), zero, 0.0, True, 0
        self._step = (
            jax.jit(self._transition, compiler_options=target.options).lower(*example).compile()
        )
        self.compile_seconds = time.perf_counter() - began
        self._find_widths()
        for window in _WARM_UP:
            self._learn(window)
        self._last = self._tuned_draws(_TUNING_DRAWS, short=False)
        origin = np.mean([draw.state.z for draw in self._last], axis=0)
        self.middle = self.metric(origin)
        self.warm_up_seconds = time.perf_counter() - began - self.compile_seconds

    def starts(self, chains: int) -> list[ParamInfo]:
        """Far apart in the warm-up's last draws."""
        places = np.linspace(len(self._last) - 1, 0, chains).astype(int)
        return [self._last[place].state for place in places]

    def chain(self, state: ParamInfo, count: int, every: int) -> tuple[dict[str, Any], ParamInfo]:
        """One draw in `every`, with the steps and divergences of them all; and the last state."""
        coordinates = jax.device_put((self.metric, self.centring))

        def kept() -> dict[str, Any]:
            nonlocal state
            steps, diverging = 0, False
            for _ in range(every):
                state, values, _place, own = self._next(state, coordinates, short=False)
                steps, diverging = steps + own["n_steps"], diverging | own["diverging"]
            return {
                "values": values,
                "statistics": own | {"n_steps": steps, "diverging": diverging},
            }

        return collected((kept() for _ in range(count)), count), state

    def _potential(self, white: Array, coordinates: tuple[Metric, Centring]) -> Array:
        metric, centring = coordinates
        return self.target.potential(metric(white), centring)[0]

    def _transition(
        self,
        state: ParamInfo,
        coordinates: Any,
        momentum: Array,
        step: float,
        short: bool,
        seed: int,
    ) -> Draw:
        init, sample = hmc(lambda white: self._potential(white, coordinates))
        fixed = {"adapt_step_size": False, "adapt_mass_matrix": False}
        first = init(state, 1, step, max_tree_depth=_DEPTHS, rng_key=jax.random.key(seed), **fixed)
        first = first._replace(r=momentum)
        last = sample(first._replace(i=jnp.where(short, 0, 1)))  # Draw 0 has the first depth.
        statistics = {
            "diverging": last.diverging,
            "energy": last.energy,
            "n_steps": last.num_steps,
            "acceptance_rate": last.accept_prob,
        }
        metric, centring = coordinates
        values, place = self.target.potential(metric(last.z), centring)[1]
        return Draw(
            ParamInfo(last.z, last.potential_energy, last.z_grad), values, place, statistics
        )

    def _next(self, state: ParamInfo, coordinates: Any, short: bool) -> Draw:
        momentum, seed = self.rng.standard_normal(len(state.z)), int(self.rng.integers(2**62))
        draw = self._step(state, coordinates, momentum, self.step, short, seed)
        return jax.tree.map(np.asarray, draw)

    def _state_at(self, white: np.ndarray) -> ParamInfo:
        """A path of length 0 finds the potential and its gradient, with nothing more to compile."""
        unknown, coordinates = ParamInfo(white, _UNKNOWN, 0 * white), (self.metric, self.centring)
        state = jax.device_get(self._step(unknown, coordinates, 0 * white, 0.0, True, 0).state)
        found = state.potential_energy < _UNKNOWN
        return state if found else ParamInfo(white, np.float64(np.nan), np.nan * white)

    def _find_widths(self) -> None:
        """Scale each coordinate until a random step changes its gradient by about 1."""
        origin = self.metric.origin
        for _ in range(_PROBES):
            here = self._state_at(0 * origin)
            if not np.isfinite(here.potential_energy + here.z_grad.sum()):
                raise InputError(
                    "the model's density or its gradient is not finite at the start; look for gaps "
                    "in a covariate, or for a matrix that is not positive definite"
                )
            step = self.rng.choice([-1.0, 1.0], len(origin))
            changes = [self._state_at(sign * step).z_grad - here.z_grad for sign in (1, -1)]
            curvature = np.nan_to_num(np.abs(changes).max(0), nan=100, posinf=100)
            self.metric = self.metric.stretched(origin, np.maximum(curvature, 0.1) ** -0.4)

    def _tuned_draws(self, count: int, short: bool) -> list[Draw]:
        """From the metric's origin, while the step size seeks the acceptance rate."""
        state, draws, logs = self._state_at(0 * self.metric.origin), [], []
        coordinates = jax.device_put((self.metric, self.centring))
        for n in range(count):
            draws.append(draw := self._next(state, coordinates, short))
            state, excess = draw.state, draw.statistics["acceptance_rate"] - _ACCEPTANCE
            self.step *= math.exp(3 * excess / (n + 2) ** 0.5)
            logs.append(math.log(self.step))
        self.step = math.exp(np.mean(logs[count // 2 :]))
        return draws

    def _learn(self, window: _Window) -> None:
        draws = self._tuned_draws(window.draws, window.short)
        white, _, gradients = map(np.array, zip(*(draw.state for draw in draws), strict=True))
        slopes = self.metric.unwhitened(gradients)
        self.metric = self.metric.improved(white, gradients, window.correlate)
        self.step = max(self.step, 0.25 * len(self.metric.origin) ** -0.25)
        if window.recentre:
            places = Place(*map(np.array, zip(*(draw.place for draw in draws), strict=True)))
            _, before = self.centring.conditional(*places[1:])
            self.centring = self.centring.improved(places, slopes)
            mean, after = self.centring.conditional(*places[1:])
            origin = ((places.point - mean) / after)[-1]
            self.metric = self.metric.stretched(origin, np.median(before / after, axis=0))
