"""Is `vg.infer` right on users' own models, and how much sooner than stock NUTS?

Name `accuracy`, `speed` or `coverage` to run that part alone.
"""

import signal
import subprocess
import sys
import warnings
from importlib import import_module
from pathlib import Path

import jax
import numpy as np
import numpyro
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import MCMC, NUTS, init_to_value
from numpyro.infer.util import unconstrain_fn
from timing import fresh, heading, row, timed

import vgmm_numpyro as vg
from vgmm_numpyro.ppl.rows import summing_out

sys.path.append(str(Path(__file__).parent.parent / "examples"))
judging = import_module("judging")

DATA_SETS, LONG_RUN = 100, 8000
PATIENCE = 90  # seconds, after which stock NUTS is credited with 1,000 effective draws
EXTENSIONS = ["covariate_weights", "known_errors", "hyperprior", "detection_limit"]


def problem(name, seed):
    example = import_module(name)
    return example.model, *judging.problem(example.simulate, seed)


def side_by_side(sites):
    return np.column_stack([np.reshape(sites[n], (len(sites[n]), -1)) for n in sorted(sites)])


def long_run(model, args, sites):
    """Stock NUTS, in its own coordinates. Our draws give it a mass matrix, which biases nothing."""
    model = summing_out()(model)
    free = jax.jit(jax.vmap(lambda draw: unconstrain_fn(model, args, {}, draw)))(sites)
    kernel = NUTS(
        model,
        inverse_mass_matrix=np.cov(side_by_side(free).T),
        dense_mass=True,
        adapt_mass_matrix=False,
        target_accept_prob=0.9,
        init_strategy=init_to_value(values={name: draws[0] for name, draws in sites.items()}),
    )
    chain = MCMC(kernel, num_warmup=300, num_samples=LONG_RUN, progress_bar=False)
    chain.run(jax.random.key(0), *args)
    return chain.get_samples()


def accuracy():
    numpyro.enable_x64()
    heading(
        "Extension", "Worst error from the truth", "From the long run's means", "Spreads over its"
    )
    for name in EXTENSIONS:
        model, args, truth = problem(name, 0)
        result = vg.infer(model, *args, start=args[-1])
        ours, exact = map(side_by_side, (result.sites, long_run(model, args, result.sites)))
        errors, ratios = (ours.mean(0) - exact.mean(0)) / exact.std(0), ours.std(0) / exact.std(0)
        worst = f"{judging.worst_error(result, truth):.1f}", f"{np.abs(errors).max():.2f}"
        row(name, *worst, f"{ratios.min():.2f} to {ratios.max():.2f}")


def ours(model, args):
    return vg.infer(model, *args, start=args[-1]).sites


def stock(model, args):
    numpyro.enable_x64()
    fit = args[-1]
    point = {"weights": fit.weights, "mean": fit.means, "precision": np.linalg.inv(fit.covariances)}
    kernel = NUTS(summing_out()(model), dense_mass=True, init_strategy=init_to_value(values=point))
    chain = MCMC(kernel, num_warmup=1000, num_samples=1000, progress_bar=False)
    chain.run(jax.random.key(0), *args)
    return jax.device_get(chain.get_samples())


def time_one(sampler, name):
    """In a process of its own, so that nothing has been compiled."""
    model, args, _ = problem(name, 0)
    signal.alarm(PATIENCE)
    seconds, sites = timed({"ours": ours, "stock": stock}[sampler], model, args)
    print(seconds, effective_sample_size(side_by_side(sites)[None]).min())


def speed():
    heading("Extension", "Seconds", "Effective draws", "Stock NUTS", "Effective draws", "Ratio")
    for name in EXTENSIONS:
        seconds, effective = map(float, fresh(__file__, "ours", name).split())
        try:
            slow, theirs = map(float, fresh(__file__, "stock", name).split())
            over, cells = "", [f"{slow:.0f}", f"{theirs:.0f}"]
        except subprocess.CalledProcessError as error:
            if error.returncode != -signal.SIGALRM:
                raise
            slow, theirs, over, cells = PATIENCE, 1000, "over ", [f"over {PATIENCE}", ""]
        ratio = effective / seconds / (theirs / slow)
        row(name, f"{seconds:.0f}", f"{effective:.0f}", *cells, f"{over}{ratio:.1f}x")


def coverage(name=EXTENSIONS[0]):
    hits, faults = {}, 0
    for seed in range(DATA_SETS):
        model, args, truth = problem(name, seed)
        with warnings.catch_warnings(action="ignore"):
            result = vg.infer(model, *args, start=args[-1], seed=seed)
        faults += bool(result.faults)
        for site, value in truth.items():
            low, high = np.quantile(result.sites[site], [0.05, 0.95], axis=0)
            hits.setdefault(site, []).append((low < value) & (value < high))
        jax.clear_caches()
    shares = ", ".join(f"{site} {np.mean(each):.0%}" for site, each in hits.items())
    print(f"\n{name}: 90% intervals cover {shares}. {faults} of {DATA_SETS} runs warned.")


if __name__ == "__main__":
    if len(sys.argv) == 3:
        time_one(*sys.argv[1:])
    for part in (accuracy, speed, coverage):
        if sys.argv[1:] in ([], [part.__name__]):
            part()
