"""Run a model at given values of its sites, and read what it says of the rows."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpyro.distributions as dist
from numpyro import handlers

from vgmm_numpyro.errors import InputError
from vgmm_numpyro.ppl.general.charts import unwrapped
from vgmm_numpyro.ppl.rows import COPIES, summing_out
from vgmm_numpyro.support.arrays import Array, Float

Sites = dict[str, Array]
Site = dict[str, Any]
Trace = dict[str, Site]
Program = Callable[[], Any]
"""A model or a guide, with its arguments bound."""


def run(model: Program, choose: Callable[[Site], Array]) -> Trace:
    """With the assignments summed out, and each latent site at the value chosen for it."""

    def value(site: Site) -> Array:
        if site["type"] == "plate" and site["value"] is None:
            raise InputError(f"the plate {site['name']!r} takes a subsample; give it all the rows")
        if site["type"] == "param":
            raise InputError(f"the model's parameter {site['name']!r} has no prior; sample it")
        if not is_latent(site):
            return None
        if site["fn"].support.is_discrete:
            raise InputError(f"the site {site['name']!r} is discrete; sum it out of the model")
        return choose(site)

    with summing_out(), handlers.block():  # A model that calls this must not see these sites.
        try:
            return handlers.trace(handlers.substitute(model, substitute_fn=value)).get_trace()
        except jax.errors.TracerArrayConversionError as error:
            raise InputError(
                "the model gave a site's value to NumPy or pandas; compute with jax.numpy, and "
                "turn a Series into an array with to_numpy()"
            ) from error


def run_at(model: Program, values: Sites) -> Trace:
    def known(site: Site) -> Array:
        name, shape = site["name"], shape_of(site)
        if name not in values or values[name].shape != shape:
            found = f"were {values[name].shape}" if name in values else "had none"
            raise InputError(
                f"these arguments give the site {name!r} the shape {shape}, but its draws {found}; "
                "a latent value for each row, or for a new group, has no posterior to go by"
            )
        return values[name]

    return run(model, known)


def is_latent(site: Site) -> bool:
    return site["type"] == "sample" and not site["is_observed"]


def shape_of(site: Site) -> tuple[int, ...]:
    return tuple(site["fn"].shape(site["kwargs"].get("sample_shape", ())))


def log_density(trace: Trace) -> Array:
    samples = (site for site in trace.values() if site["type"] == "sample")
    return sum(jnp.sum(_terms(s) * (1 if s["scale"] is None else s["scale"])) for s in samples)


def parameters(trace: Trace) -> Sites:
    """The latent and the deterministic sites."""
    kept = (site for site in trace.values() if is_latent(site) or site["type"] == "deterministic")
    return {site["name"]: jnp.asarray(site["value"]) for site in kept}


def observed(trace: Trace) -> Trace:
    """The sites of data. The first is that of the rows: the first mixture, if there is one."""
    sites = [s for s in trace.values() if s["type"] == "sample" and s["is_observed"]]
    sites = [site for site in sites if not _is_factor(site)]
    if not sites:
        raise InputError("the model observes nothing; pass the rows to blocks.likelihood")
    return {site["name"]: site for site in sorted(sites, key=lambda site: not _is_mixture(site))}


class Outline(NamedTuple):
    """What a model is made of, as its own rows show it."""

    rows: str
    """The site of the rows."""
    row_factors: list[str]
    """The factors that have a term for each."""
    plates: dict[str, list[str]]
    """Around each site, from the outermost."""
    cells: int
    """Of all the data."""

    @staticmethod
    def of(trace: Trace) -> Outline:
        data = observed(trace)
        name, rows = next(iter(data.items()))
        own = [s for n, s in trace.items() if _is_factor(s) and not n.endswith(COPIES)]
        frames = {n: site.get("cond_indep_stack", ()) for n, site in trace.items()}
        return Outline(
            name,
            [site["name"] for site in own if site["fn"].batch_shape == _batch_shape(rows)],
            {n: [f.name for f in sorted(each, key=lambda f: f.dim)] for n, each in frames.items()},
            sum(jnp.size(site["value"]) for site in data.values()),
        )


class Reading(NamedTuple):
    """What a trace says at one draw."""

    parameters: Sites
    log_prior: Sites
    log_likelihood: Sites
    """Of each observed site. That of the rows includes any factor with a term for each row."""
    log_joint: Float[Array, "N K"]
    """ln p(row, component)."""


def read(trace: Trace, outline: Outline) -> Reading:
    pointwise = {name: _terms(site) for name, site in observed(trace).items()}
    rows, log_joint = trace[outline.rows], pointwise[outline.rows][..., None]
    if _is_mixture(rows):
        log_joint = unwrapped(rows["fn"]).component_log_probs(rows["value"])
    for terms in (_terms(trace[name]) for name in outline.row_factors if name in trace):
        pointwise[outline.rows] += terms
        log_joint += terms[..., None]
    log_prior = {name: jnp.sum(_terms(site)) for name, site in trace.items() if is_latent(site)}
    log_joint = log_joint.reshape(-1, log_joint.shape[-1])
    return Reading(parameters(trace), log_prior, pointwise, log_joint)


def replicated(trace: Trace, key: Array) -> Sites:
    """A new draw of each observed site whose distribution can make one."""
    found = {}
    for n, (name, site) in enumerate(observed(trace).items()):
        with suppress(NotImplementedError):
            found[name] = site["fn"].expand(_batch_shape(site)).sample(jax.random.fold_in(key, n))
    return found


def _batch_shape(site: Site) -> tuple[int, ...]:
    shape = jnp.shape(site["value"])
    return shape[: len(shape) - site["fn"].event_dim]


def _terms(site: Site) -> Array:
    return site["fn"].log_prob(site["value"])


def _is_factor(site: Site) -> bool:
    return site["type"] == "sample" and isinstance(unwrapped(site["fn"]), dist.Unit)


def _is_mixture(site: Site) -> bool:
    return isinstance(unwrapped(site["fn"]), dist.MixtureSameFamily | dist.MixtureGeneral)
