"""Is `vg.infer` right on users' own models, and how much sooner than stock NUTS?

`python own_models.py coverage` runs the simulations alone, and `speed` the rest.
"""

import json
import sys
import time
import warnings
from importlib import import_module
from pathlib import Path

import jax
import numpy as np
import numpyro
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import MCMC, NUTS, init_to_value
from timing import fresh, heading, row, timed

import vgmm_numpyro as vg
from vgmm_numpyro.ppl.rows import summing_out

sys.path.append(str(Path(__file__).parent.parent / "examples"))
judging = import_module("judging")

DATA_SETS, LONG_RUN = 100, 4000
EXTENSIONS = ["covariate_weights", "known_errors", "hyperprior", "detection_limit"]


def problem(name, seed):
    example = import_module(name)
    return example.model, *judging.problem(example.simulate, seed)


def fewest_effective(sites):
    flat = np.column_stack([np.reshape(draws, (len(draws), -1)) for draws in sites.values()])
    return float(effective_sample_size(flat[None]).min())


def moments(sites):
    return {
        name: [a.mean(0).ravel().tolist(), a.std(0).ravel().tolist()] for name, a in sites.items()
    }


def ours(name):
    model, args, truth = problem(name, 0)
    seconds, result = timed(vg.infer, model, *args, start=args[-1])
    sites = result.sites
    found = {"seconds": seconds, "effective": fewest_effective(sites), "moments": moments(sites)}
    return found | {"error": judging.worst_error(result, truth)}


def stock(name):
    """1,000 draws after 1,000 of warm-up are timed. The chain then goes on, to be the reference."""
    numpyro.enable_x64()
    model, args, _ = problem(name, 0)
    fit, began = args[-1], time.perf_counter()
    point = {"weights": fit.weights, "mean": fit.means, "precision": np.linalg.inv(fit.covariances)}
    # NumPyro's default shrinks the mass matrix toward unit scales, which takes many times as long.
    mass = {"dense_mass": True, "regularize_mass_matrix": False}
    kernel = NUTS(summing_out()(model), init_strategy=init_to_value(values=point), **mass)
    chain = MCMC(kernel, num_warmup=1000, num_samples=1000, progress_bar=False)
    chain.run(jax.random.key(0), *args)
    sites = jax.device_get(chain.get_samples())
    found = {"seconds": time.perf_counter() - began, "effective": fewest_effective(sites)}
    chain.post_warmup_state, chain.num_samples = chain.last_state, LONG_RUN
    chain.run(jax.random.key(1), *args)
    return found | {"moments": moments(jax.device_get(chain.get_samples()))}


def speed():
    heading(
        *(
            "Extension",
            "Truth, in deviations",
            "Means, in NUTS's deviations",
            "Spreads over NUTS's",
        ),
        *("Seconds", "Stock NUTS", "Effective draws", "Stock NUTS", "Ratio of rates"),
    )
    for name in EXTENSIONS:
        a, b = (json.loads(fresh(__file__, which, name)) for which in ("ours", "stock"))
        (mean, sd), (exact, exact_sd) = (
            np.hstack([each["moments"][site] for site in b["moments"]]) for each in (a, b)
        )
        ratios, rates = sd / exact_sd, [each["effective"] / each["seconds"] for each in (a, b)]
        row(
            *(name, f"{a['error']:.1f}", f"{np.abs((mean - exact) / exact_sd).max():.2f}"),
            f"{ratios.min():.2f} to {ratios.max():.2f}",
            *(f"{each[key]:.0f}" for key in ("seconds", "effective") for each in (a, b)),
            f"{rates[0] / rates[1]:.1f}x",
        )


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
        print(json.dumps(globals()[sys.argv[1]](sys.argv[2])))
    for part in [speed, coverage] if len(sys.argv) < 3 else []:
        if sys.argv[1:] in ([], [part.__name__]):
            part()
