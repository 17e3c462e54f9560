"""A model compiled to be read, or simulated from, at one draw after another."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from vgmm_numpyro.ppl.general import traces
from vgmm_numpyro.ppl.general.traces import Program, Reading, Site, Sites
from vgmm_numpyro.support.arrays import Array
from vgmm_numpyro.support.forks import float64
from vgmm_numpyro.support.values import take


class Reader:
    def __init__(self, model: Program, start: Sites, options: dict[str, Any]) -> None:
        """`start` has a value for each latent site. The model compiles beside the caller's work."""
        self.model, self.start, self.options = model, start, options
        self.observed: list[str] = []
        """The sites of data, with that of the rows first."""
        self.plates: dict[str, list[str]] = {}
        """The plates around each site, from the outermost."""
        self.has_prior = True
        """Whether every site's prior can be drawn from."""
        self._simulate = jax.jit(self._simulation, compiler_options=options)
        with float64():
            lowered = jax.jit(self._reading, compiler_options=options).lower(start)
        self.shapes = {name: each.shape for name, each in lowered.out_info.parameters.items()}
        self.size = lowered.out_info.log_joint.shape[-1]
        self._read = ThreadPoolExecutor(1).submit(lowered.compile)

    @cached_property
    def at_start(self) -> Reading:
        return self.reading(self.start)

    def reading(self, values: Sites) -> Reading:
        with float64():
            return jax.tree.map(np.asarray, self._read.result()(values))

    def readings(self, values: Sites) -> Iterator[Reading]:
        return map(self.reading, _each(values))

    def simulations(
        self, values: Sites, from_prior: bool, rng: np.random.Generator
    ) -> Iterator[tuple[Sites, Sites, Sites]]:
        """For each draw, or for one from the prior: the parameters, new data, and the real data."""
        for one in _each(values):
            with float64():
                found = jax.device_get(self._simulate(one, from_prior, int(rng.integers(2**62))))
            yield found

    def _reading(self, values: Sites) -> Reading:
        trace = traces.run_at(self.model, values)
        self.observed = list(traces.observed(trace))
        for name, site in trace.items():
            frames = sorted(site.get("cond_indep_stack", ()), key=lambda frame: frame.dim)
            self.plates[name] = [frame.name for frame in frames]
        return traces.read(trace)

    def _simulation(self, values: Sites, from_prior: bool, seed: int) -> tuple[Sites, Sites, Sites]:
        """One program serves the prior and the posterior, since compiling is most of the work."""
        keys = iter(jax.random.split(jax.random.key(seed), len(values) + 1))

        def choose(site: Site) -> Array:
            try:
                drawn = site["fn"].sample(next(keys), site["kwargs"].get("sample_shape", ()))
            except NotImplementedError:
                drawn, self.has_prior = jnp.nan, False
            return jnp.where(from_prior, drawn, values[site["name"]])

        trace = traces.run(self.model, choose)
        real = {name: site["value"] for name, site in traces.observed(trace).items()}
        return traces.parameters(trace), traces.replicated(trace, next(keys)), real


def _each(values: Sites) -> Iterator[Sites]:
    return (take(values, index) for index in range(len(next(iter(values.values())))))
