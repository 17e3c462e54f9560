"""The figures that say whether a run's draws can be trusted, and what to do if not."""

import numpy as np

from vgmm_numpyro.diagnostics.dimensions import Arrays
from vgmm_numpyro.diagnostics.pareto import POOR, tail_index
from vgmm_numpyro.ppl.general.mixing import mixing
from vgmm_numpyro.ppl.general.runs import MOST_DIVERGENT, Run

_HIGHEST_R_HAT, _FEWEST_EFFECTIVE = 1.05, 100


def figures(run: Run, posterior: Arrays, orders: np.ndarray) -> dict[str, float]:
    found = {"switched": float((orders != np.arange(orders.shape[1])).any(1).mean())}
    if run.method == "svi":
        return found | {"pareto_k": tail_index(run.statistics["log_ratio"], 1e-6)}
    effective, r_hat = mixing({n: posterior.get(n, a) for n, a in run.values.items()}, run.chains)
    return found | {
        "ess": effective,
        "r_hat": r_hat,
        "diverging": float(run.statistics["diverging"].mean()),
    }


def faults(figures: dict[str, float], draws: int, unmarked: list[str]) -> list[str]:
    """`unmarked` are the sites that may be by component, but are not said to be."""
    found = []
    if share := figures["switched"]:
        left = f", but not {', '.join(unmarked)}; name any axis by component in dims"
        found.append(
            f"labels switched in {share:.1%} of the draws. The sites that are marked as by "
            f"component were put back in the start's order{left if unmarked else ''}"
        )
    if figures.get("pareto_k", 0) > POOR:
        found.append(
            f"the guide's Pareto k is {figures['pareto_k']:.2f}, above {POOR}, so its intervals "
            "may be too narrow; check them against the default method"
        )
    if figures.get("diverging", 0) > MOST_DIVERGENT:
        found.append(
            f"{figures['diverging']:.1%} of the draws diverged, so part of the posterior may be "
            "missing; try firmer priors, or fewer components"
        )
    too_few = figures.get("ess", draws) < min(_FEWEST_EFFECTIVE, draws / 10)
    # Chains that agree perfectly still have an R-hat above 1 by chance, if they are short.
    if too_few or figures.get("r_hat", 1) > _HIGHEST_R_HAT + 20 / draws:
        found.append(
            f"the chains mixed poorly (R-hat {figures['r_hat']:.2f}, {figures['ess']:.0f} "
            "effective draws); ask for more draws, or look for sites that trade off"
        )
    return found
