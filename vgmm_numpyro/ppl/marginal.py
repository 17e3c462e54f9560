"""The model with the assignments summed out, for NUTS and automatic guides."""

from typing import Any

import jax
import numpyro
import numpyro.distributions as dist

from vgmm_numpyro.parts.prior import Prior
from vgmm_numpyro.ppl.inputs import UNCHECKED, Observed, checked_inputs
from vgmm_numpyro.ppl.model import row_distribution, sample_components, sample_weights
from vgmm_numpyro.ppl.row_weights import repeated
from vgmm_numpyro.support.arrays import Array


def marginal_model(
    x: Any, prior: Prior, sample_weight: Any = None, groups: Any = None, labels: Any = None
) -> None:
    """`vg.model` with the assignments summed out, and any other hidden values integrated out."""
    p, rows = checked_inputs(x, prior, sample_weight, groups, labels)
    log_weights = sample_weights(p.weights, rows)
    observe_mixture(p.components, log_weights, sample_components(p.components, rows), rows)


def observe_mixture(prior: Any, log_weights: Array, components: Any, rows: Observed) -> None:
    log_weights = jax.nn.log_softmax(log_weights)
    each = row_distribution(prior, components, rows, guided=False)(None)
    with numpyro.plate("rows", len(rows.x)), repeated(rows.weight):
        if rows.label_terms is not None:
            log_weights += rows.label_terms
            numpyro.factor("label", jax.nn.logsumexp(log_weights, axis=-1))
        choice = dist.Categorical(logits=log_weights, **UNCHECKED)
        numpyro.sample("x", dist.MixtureSameFamily(choice, each, **UNCHECKED), obs=rows.x)
