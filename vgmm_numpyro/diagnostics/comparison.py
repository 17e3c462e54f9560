"""`vg.compare`: what each way of inference costs, and what it gets wrong."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas

from vgmm_numpyro.api.fit import Fit
from vgmm_numpyro.api.fitting import fit, warn_if_local
from vgmm_numpyro.api.options import METHODS, Settings
from vgmm_numpyro.api.solver import solve
from vgmm_numpyro.data.arguments import checked_batch_size, one_of
from vgmm_numpyro.diagnostics.sampling import relabelled_chains
from vgmm_numpyro.diagnostics.scaled import ScaledFit, scaled_fit
from vgmm_numpyro.diagnostics.variational import variational_draws
from vgmm_numpyro.errors import InputError
from vgmm_numpyro.inference.linear_response import TooLarge
from vgmm_numpyro.parts.draws import Draws
from vgmm_numpyro.parts.prior import Prior
from vgmm_numpyro.ppl.samplers import AUTO_STEPS, Sampled, run_auto_normal
from vgmm_numpyro.support.values import take

ALL_METHODS = (*METHODS, "auto_normal", "nuts")
_DRAWS, _CHAINS, _SMOOTHING = 4000, 4, 100
_COLUMNS = ["elbo", "gap", "kl", "steps", "compile_s", "run_s"]
_COLUMNS += ["mean_error", "width_ratio", "corrected_width_ratio"]
_NOTE = "auto_normal sums the assignments out, so its ELBO is a different bound from the others'."


@dataclass(frozen=True, repr=False)
class Comparison:
    """The result of `vg.compare`.

    Attributes:
        table: A pandas frame with one row for each method.
        fits: The `Fit` of each method that has one.
        traces: Each optimiser's seconds and ELBO as it ran, (points, 2).
    """

    table: Any
    fits: dict[str, Fit]
    traces: dict[str, np.ndarray]

    def plot(self, ax: Any = None) -> Any:
        """Draw the ELBO against time, compilation aside, and return the axes."""
        from vgmm_numpyro.plots.summaries import traces  # Matplotlib is slow to import.

        return traces(self.traces, ax)

    def __repr__(self) -> str:
        formats = {"elbo": "{:.3f}".format, "steps": "{:.0f}".format}
        text = self.table.dropna(axis=1, how="all").to_string(
            formatters=formats, float_format="{:.3g}".format, na_rep=""
        )
        return text + f"\n{_NOTE}" * ("auto_normal" in self.table.index)


def compare(
    x: Any,
    components: int | None = None,
    prior: Prior | None = None,
    methods: Sequence[str] = ALL_METHODS,
    *,
    covariance: str | None = None,
    tails: str | None = None,
    family: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    vary: Any = None,
    labels: Any = None,
    init: Any = None,
    batch_size: int | None = None,
    seed: int = 0,
) -> Comparison:
    """Run several methods on one model from one start. The arguments are those of `vg.fit`."""
    if not methods:
        raise InputError(f"methods must name some of {', '.join(ALL_METHODS)}")
    methods = [methods] if isinstance(methods, str) else list(dict.fromkeys(methods))
    for method in methods:
        one_of("each method", method, ALL_METHODS)
    shared: dict[str, Any] = {"sample_weight": sample_weight, "groups": groups, "labels": labels}
    model: dict[str, Any] = {
        "covariance": covariance,
        "tails": tails,
        "family": family,
        "vary": vary,
    }
    default = fit(x, components, prior=prior, init=init, seed=seed, **model, **shared)
    # One update from `init` or k-means, under that fit's prior.
    start = fit(
        x, prior=default.prior, init=init, method="natural", tol=0, max_iter=1, seed=seed, **shared
    )
    first, rng = scaled_fit(start, x, **shared), np.random.default_rng(seed)
    table = first.table.discounted(1 / start.design_effect)  # As it was given.
    batch_size = checked_batch_size(batch_size, len(table.values))

    rows: dict[str, dict[str, float]] = {}
    fits, traces, scaled, draws = {}, {}, {}, {}
    for method in dict.fromkeys(["cavi", *(m for m in methods if m in METHODS)]):
        batch = None if method == "cavi" else batch_size
        settings = Settings(start.n_components, start, seed, method, batch)
        began = time.perf_counter()
        solve(table, start.prior, replace(settings, max_iter=1))  # This compiles what is needed.
        compile_seconds = time.perf_counter() - began
        fits[method], _, seconds = solve(table, start.prior, settings)
        traces[method] = np.column_stack([seconds, fits[method].elbo_trace])
        scaled[method] = scaled_fit(fits[method], x, **shared)
        draws[method] = variational_draws(scaled[method], _DRAWS, "mean_field", rng)
        rows[method] = {
            "elbo": fits[method].elbo,
            "gap": fits["cavi"].elbo - fits[method].elbo,
            "kl": max(float(scaled[method].posterior.kl(scaled["cavi"].posterior)), 0),
            "steps": fits[method].n_iter,
            "compile_s": compile_seconds,
            "run_s": seconds[-1],
        }

    fits = {
        method: replace(each, learned=default.learned, estimated=default.estimated)
        for method, each in fits.items()
    }
    warn_if_local(fits["cavi"], default)
    reference = scaled["cavi"]
    if "auto_normal" in methods:
        run, traces["auto_normal"] = _auto_normal(first, seed)
        draws["auto_normal"] = run.draws
        rows["auto_normal"] = {
            "elbo": traces["auto_normal"][-1, 1],
            "steps": AUTO_STEPS,
            **_times(run),
        }
    if "nuts" in methods:
        run = relabelled_chains(reference, _DRAWS // _CHAINS, _CHAINS, rng)
        draws["nuts"] = run.draws
        rows["nuts"] = {"steps": run.statistics["n_steps"].sum(), **_times(run)}
        for method, row in rows.items():
            row["mean_error"], row["width_ratio"] = _against(draws[method], run.draws, reference)
        for method, own in scaled.items():
            with contextlib.suppress(TooLarge):
                corrected = variational_draws(own, _DRAWS, "linear_response", rng)
                rows[method]["corrected_width_ratio"] = _against(corrected, run.draws, reference)[1]

    frame = pandas.DataFrame(
        [rows[m] for m in methods], pandas.Index(methods, name="method"), _COLUMNS
    )
    return Comparison(
        frame,
        {m: fits[m] for m in methods if m in fits},
        {m: traces[m] for m in methods if m in traces},
    )


def _auto_normal(start: ScaledFit, seed: int) -> tuple[Sampled, np.ndarray]:
    point = take(variational_draws(start, 1, "mean_field", np.random.default_rng(seed)), 0)
    run = run_auto_normal(start.table, start.prior, point, _DRAWS, seed)
    elbos = np.nanmean(run.statistics["elbo"].reshape(-1, _SMOOTHING), axis=1)
    seconds = np.linspace(0, run.seconds, len(elbos) + 1)[1:]
    return run, np.column_stack([seconds, elbos + start.table.gather_log_jacobian()])


def _times(run: Sampled) -> dict[str, float]:
    return {"compile_s": run.compile_seconds, "run_s": run.seconds}


def _against(draws: Draws, exact: Draws, reference: ScaledFit) -> tuple[float, float]:
    """Over the means: the RMS error in NUTS's deviations, and the typical ratio of widths."""
    alive = reference.summary.active
    ours, theirs = (
        each.components.mean[:, alive] for each in (draws.relabelled(reference.summary), exact)
    )
    errors = (ours.mean(0) - theirs.mean(0)) / theirs.std(0)
    ratio = np.exp(np.log(ours.std(0) / theirs.std(0)).mean())
    return float(np.sqrt((errors**2).mean())), float(ratio)
