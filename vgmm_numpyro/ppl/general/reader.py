"""A model compiled to be read, or simulated from, at one draw after another."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from vgmm_numpyro.ppl.general import traces
from vgmm_numpyro.ppl.general.target import Target
from vgmm_numpyro.ppl.general.traces import Program, Reading, Site, Sites
from vgmm_numpyro.support.arrays import Array
from vgmm_numpyro.support.forks import float64
from vgmm_numpyro.support.values import take


class Simulation(NamedTuple):
    parameters: Sites
    """They are NaN, if they were to come from a prior that cannot be drawn from."""
    replicated: Sites
    observed: Sites
    row_weight: Array


class Reader:
    def __init__(self, model: Program, target: Target) -> None:
        """`model` is the target's, perhaps on other rows. It compiles beside the caller's work."""
        self.model, self.target = model, target
        self._simulate = jax.jit(self._simulation, compiler_options=target.options)
        with float64():
            read = jax.jit(self._reading, compiler_options=target.options)
            lowered = read.lower(target.first_values)
        self.shapes = {name: each.shape for name, each in lowered.out_info.parameters.items()}
        self.n_components = lowered.out_info.log_joint.shape[-1]
        self._read = ThreadPoolExecutor(1).submit(lowered.compile)

    def reading(self, values: Sites) -> Reading:
        with float64():
            return jax.tree.map(np.asarray, self._read.result()(values))

    def readings(self, draws: Sites) -> Iterator[Reading]:
        return map(self.reading, _each(draws))

    def simulations(
        self, draws: Sites, from_prior: bool, rng: np.random.Generator
    ) -> Iterator[Simulation]:
        """At each draw, or at as many from the prior."""
        for values in _each(draws):
            with float64():
                found = self._simulate(values, from_prior, int(rng.integers(2**62)))
            yield jax.tree.map(np.asarray, found)

    def _reading(self, values: Sites) -> Reading:
        return traces.read(traces.run_at(self.model, values), self.target.outline)

    def _simulation(self, values: Sites, from_prior: bool, seed: int) -> Simulation:
        """One program serves the prior and the posterior, since compiling is most of the work."""
        keys = iter(jax.random.split(jax.random.key(seed), len(values) + 1))

        def choose(site: Site) -> Array:
            try:
                drawn = site["fn"].sample(next(keys), site["kwargs"].get("sample_shape", ()))
            except NotImplementedError:
                drawn = jnp.nan
            return jnp.where(from_prior, drawn, values[site["name"]])

        trace = traces.run(self.model, choose)
        return Simulation(
            traces.parameters(trace),
            traces.replicated(trace, next(keys)),
            {name: site["value"] for name, site in traces.observed(trace).items()},
            trace[self.target.outline.rows]["infer"].get("row_weight", 1.0),
        )


def _each(draws: Sites) -> Iterator[Sites]:
    return (take(draws, index) for index in range(len(next(iter(draws.values())))))
