"""SVI for any model, with an automatic guide or one of the user's."""

import time
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro import handlers
from numpyro.infer import SVI, Trace_ELBO, TraceEnum_ELBO, autoguide, init_to_value
from numpyro.optim import Adam

from vgmm_numpyro.errors import InputError, InputTypeError
from vgmm_numpyro.ppl.general import traces
from vgmm_numpyro.ppl.general.metric import Metric
from vgmm_numpyro.ppl.general.nuts import Sampler
from vgmm_numpyro.ppl.general.runs import Run
from vgmm_numpyro.ppl.general.target import Target
from vgmm_numpyro.ppl.general.traces import Program, Sites
from vgmm_numpyro.ppl.rows import HIDDEN_SITES, summing_out
from vgmm_numpyro.support.arrays import Array

STEPS, _LEARNING_RATE = 3000, 0.02
_MOST_FULL_RANK = 100
AUTO_NORMAL = autoguide.AutoNormal


def require_guide(guide: Any) -> None:
    if isinstance(guide, autoguide.AutoGuide):
        name = type(guide).__name__
        raise InputTypeError(f"pass the class {name}, with any options bound by functools.partial")
    if guide is not None and not callable(guide):
        raise InputTypeError(f"a guide must be an autoguide's class or a function, not {guide!r}")


def is_automatic(guide: Any) -> bool:
    """Whether it is an autoguide's class, perhaps with some of its options bound."""
    return isinstance(kind := _class_of(guide), type) and issubclass(kind, autoguide.AutoGuide)


def run_automatic(sampler: Sampler, kind: Any, draws: int) -> Run:
    """In the coordinates of NUTS's warm-up. Only a guide that has correlations is given theirs."""
    target, size = sampler.target, len(sampler.middle)
    metric = sampler.metric._replace(origin=sampler.middle)
    if kind is None:
        kind = autoguide.AutoMultivariateNormal if size <= _MOST_FULL_RANK else AUTO_NORMAL
    elif issubclass(_class_of(kind), AUTO_NORMAL | autoguide.AutoDiagonalNormal):
        metric = Metric.uncorrelated(metric.origin, metric.deviations)

    def model() -> None:
        white = numpyro.sample("white", dist.Normal().expand([size]).to_event().mask(False))
        potential, _ = target.potential(metric(white), sampler.centring)
        numpyro.factor("posterior", metric.log_volume - potential)

    guide = kind(model, init_loc_fn=init_to_value(values={"white": np.zeros(size)}))

    def draw(params: Sites, key: Array) -> tuple[Sites, Array]:
        white = guide.sample_posterior(key, params)["white"]
        values, _ = target.potential(metric(white), sampler.centring)[1]
        return values, _drawn(model, guide, params, key)[1]

    found = _optimised(
        SVI(model, guide, _adam(), Trace_ELBO()), {}, draw, target, draws, sampler.rng
    )
    spent = sampler.compile_seconds + sampler.warm_up_seconds
    return found._replace(compile_seconds=found.compile_seconds + spent)


def run_own(
    target: Target, guide: Program, start: Sites, draws: int, rng: np.random.Generator
) -> Run:
    """Parameters begin at any of `start` that suit them. Sites that it leaves out get normals."""
    sites = _outline(guide)
    drawn = {name for name, site in sites.items() if site.drawn}
    if strangers := sorted(drawn - {*target.spans, *HIDDEN_SITES}):
        raise InputError(f"the guide draws {strangers[0]!r}, which is not a site of the model")
    params = {n: a for n, a in start.items() if n in sites and sites[n].shape == np.shape(a)}
    whole = _completed(guide, target, [name for name in target.spans if name not in sites])
    marginal = summing_out()(target.model), summing_out()(whole)
    svi = SVI(*marginal, _adam(), Trace_ELBO())
    own = _outline(target.model) if "assignment" in sites else {}
    if enumerated := "assignment" in own:
        loss = TraceEnum_ELBO(max_plate_nesting=max(site.plates for site in own.values()))
        svi = SVI(target.model, whole, _adam(), loss)

    def draw(params: Sites, key: Array) -> tuple[Sites, Array]:
        values, log_ratio = _drawn(*marginal, params, key)
        return {name: values[name] for name in target.spans}, log_ratio

    return _optimised(svi, params, draw, target, draws, rng)._replace(enumerated=enumerated)


def _optimised(
    svi: SVI, start: Sites, draw: Any, target: Target, draws: int, rng: np.random.Generator
) -> Run:
    def whole(key: Array) -> Any:
        state = svi.init(key, init_params=start or None)
        state, losses = jax.lax.scan(lambda s, _: svi.stable_update(s), state, length=STEPS)
        keys = jax.random.split(state.rng_key, draws)
        return *jax.lax.map(partial(draw, svi.get_params(state)), keys), -losses

    began, key = time.perf_counter(), jax.random.key(rng.integers(2**31))
    compiled = jax.jit(whole, compiler_options=target.options).lower(key).compile()
    ready = time.perf_counter()
    values, log_ratios, elbos = jax.device_get(compiled(key))
    times = ready - began, time.perf_counter() - ready
    return Run("svi", values, 1, {"log_ratio": log_ratios}, *times, elbos)


def _adam() -> Adam:
    return Adam(lambda step: _LEARNING_RATE * (1 + jnp.cos(jnp.pi * step / STEPS)) / 2, b2=0.99)


def _drawn(model: Program, guide: Program, params: Sites, key: Array) -> tuple[Sites, Array]:
    """One draw from the guide, and ln p - ln q there."""
    own = handlers.trace(handlers.substitute(handlers.seed(guide, key), params)).get_trace()
    trace = handlers.trace(handlers.replay(handlers.substitute(model, params), own)).get_trace()
    return traces.parameters(trace), traces.log_density(trace) - traces.log_density(own)


def _completed(guide: Program, target: Target, missing: list[str]) -> Program:
    if not missing:
        return guide
    at_start = handlers.substitute(
        summing_out()(target.model),
        {name: a for name, a in target.first_values.items() if name not in missing},
    )
    model = handlers.block(at_start, lambda s: s["type"] != "plate" and s["name"] not in missing)
    rest = AUTO_NORMAL(model, prefix="rest", init_loc_fn=init_to_value(values=target.first_values))
    return lambda: (guide(), rest())


class _Outline(NamedTuple):
    drawn: bool
    shape: tuple[int, ...] | None
    """If it is a parameter."""
    plates: int


def _outline(program: Program) -> dict[str, _Outline]:
    """Of each site, found without running anything."""
    sites = {}

    def record() -> None:
        for name, site in handlers.trace(handlers.seed(program, 0)).get_trace().items():
            sites[name] = _Outline(
                traces.is_latent(site) and not site["infer"].get("is_auxiliary"),
                getattr(site["value"], "shape", None) if site["type"] == "param" else None,
                max((-frame.dim for frame in site.get("cond_indep_stack", ())), default=0),
            )

    jax.eval_shape(record)
    return sites


def _class_of(guide: Any) -> Any:
    return guide.func if isinstance(guide, partial) else guide
