"""What a run of any method gives, and the run of NUTS."""

import time
from typing import NamedTuple

import numpy as np
from numpyro.diagnostics import effective_sample_size, split_gelman_rubin
from scipy.stats import rankdata

from vgmm_numpyro.ppl.general.nuts import Draw, Sampler
from vgmm_numpyro.ppl.general.traces import Sites
from vgmm_numpyro.support.values import stack

MOST_DIVERGENT = 0.01
_EFFECTIVE_DRAWS, _MOST_THINNING = 200, 8


class Run(NamedTuple):
    method: str
    values: Sites
    """Each latent site's draws, one chain after another."""
    chains: int
    statistics: Sites
    """For each draw: NUTS's own, or under a guide q, the "log_ratio" of the posterior to q."""
    compile_seconds: float
    seconds: float
    elbos: np.ndarray | None = None
    """Under a guide, each step's estimate."""
    enumerated: bool = False
    """Whether the guide has the assignments, so that its ELBO is the closed form's bound."""


def run_nuts(sampler: Sampler, draws: int, chains: int, persist: bool) -> Run:
    """So many draws in each chain. To `persist` is to run again, longer, while they are poor."""
    began, states, every = time.perf_counter(), sampler.starts(chains), 1
    while True:
        each = [sampler.chain(state, draws, every) for state in states]
        flat = [draw for chain in each for draw in chain]
        statistics = stack([draw.statistics for draw in flat])
        shortfall = _shortfall(flat, chains) if persist and every < _MOST_THINNING else 0
        diverges = statistics["diverging"].mean() > MOST_DIVERGENT
        if not shortfall or (shortfall <= 1 and not diverges):
            break
        states, sampler.step = [chain[-1].state for chain in each], sampler.step / (1 + diverges)
        every = min(every * int(max(np.ceil(1.3 * shortfall), 2)), _MOST_THINNING)
    values, seconds = stack([draw.values for draw in flat]), time.perf_counter() - began
    seconds += sampler.warm_up_seconds
    return Run("nuts", values, chains, statistics, sampler.compile_seconds, seconds)


def mixing(draws: np.ndarray, chains: int) -> tuple[float, float]:
    """The fewest effective draws and the highest split R-hat, by rank, of any entry that varies."""
    varying = (flat := draws.reshape(len(draws), -1))[:, np.ptp(flat, axis=0) > 0]
    if not varying.size or len(draws) < 4 * chains:
        return len(draws), 1.0
    ranks = rankdata(varying, axis=0).reshape(chains, -1, varying.shape[1])
    with np.errstate(all="ignore"):
        effective, r_hat = effective_sample_size(ranks), split_gelman_rubin(ranks)
    # Draws that alternate can make the estimate negative.
    return float(np.where(effective > 0, effective, len(draws)).min()), float(r_hat.max())


def _shortfall(draws: list[Draw], chains: int) -> float:
    """How many times as many effective draws are wanted."""
    effective, _ = mixing(np.array([draw.place.point for draw in draws]), chains)
    return min(_EFFECTIVE_DRAWS, len(draws) / 5) / effective
