"""How near SVI and natural gradients get to the closed form from a rough start, and how soon."""

import labelled_sets
import numpy as np
from timing import clusters
from whole_fit import FAITHFUL

import vgmm_numpyro as vg


def rough_start(fit, x):
    """The fit's labels, with half of them drawn at random."""
    rng, k = np.random.default_rng(0), fit.n_components
    return np.eye(k)[
        np.where(rng.random(len(x)) < 0.5, rng.integers(k, size=len(x)), fit.predict(x))
    ]


def main():
    sets = {"Old Faithful": np.loadtxt(FAITHFUL, delimiter=",", skiprows=1)}
    sets |= {name: x for name, x, _ in labelled_sets.classic() if name in ("penguins", "crabs")}
    sets |= {f"{n:,} x 4, simulated": clusters(n, 4, 5, apart=4)[0] for n in (2000, 20_000)}
    print(
        "| Data | Start | SVI | In batches | Natural, in batches "
        "| Closed form, ms | SVI, ms | Ratio |"
    )
    print("|---" * 8 + "|")
    for name, x in sets.items():
        best = vg.fit(x)
        settings = {"prior": best.prior, "init": rough_start(best, x)}
        result = vg.compare(x, methods=["cavi", "svi"], **settings)
        trace, size = result.traces["svi"], max(32, len(x) // 50)
        batched = [vg.fit(x, method=m, batch_size=size, **settings) for m in ("svi", "natural")]
        gaps = [trace[0, 1], trace[-1, 1], *(fit.elbo for fit in batched)]
        ours, theirs = result.traces["cavi"][-1, 0], trace[trace[:, 1] > best.elbo - 0.1][0, 0]
        cells = [f"{best.elbo - elbo:z.3f}" for elbo in gaps] + [
            f"{t * 1e3:.1f}" for t in (ours, theirs)
        ]
        print(f"| {name} | {' | '.join(cells)} | {theirs / ours:.0f}x |", flush=True)

    x = clusters(1_000_000, 4, 5, apart=4)[0]
    best = vg.fit(x)
    for method in ("svi", "natural"):
        fit = vg.fit(x, prior=best.prior, init=rough_start(best, x), method=method, batch_size=1000)
        gap = (best.elbo - fit.elbo) / len(x)
        print(f"A million rows, {method}: {gap:.0e} per row short after {fit.n_iter} batches")


if __name__ == "__main__":
    main()
