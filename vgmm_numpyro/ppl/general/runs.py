"""What a run of any method gives, and the run of NUTS."""

import math
import time
from typing import NamedTuple

import numpy as np
from numpyro.diagnostics import effective_sample_size, split_gelman_rubin
from scipy.stats import rankdata

from vgmm_numpyro.ppl.general.nuts import Sampler
from vgmm_numpyro.ppl.general.traces import Sites
from vgmm_numpyro.support.values import concatenate, take

MOST_DIVERGENT = 0.01
_EFFECTIVE_DRAWS, _MOST_THINNING = 400, 8
_MOST_JUDGED = 500  # of one site's entries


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

    @property
    def n_draws(self) -> int:
        return len(next(iter(self.values.values())))


def run_nuts(sampler: Sampler, draws: int, chains: int, persist: bool) -> Run:
    """So many draws in each chain. To `persist` is to run again, longer, while they are poor."""
    began, every = time.perf_counter(), 1
    each = [sampler.chain(state, draws, every) for state in sampler.starts(chains)]
    while True:
        values, statistics = concatenate([kept for kept, _ in each]).values()
        if not persist or every == _MOST_THINNING:
            break
        shortfall = min(_EFFECTIVE_DRAWS, draws * chains * 0.4) / mixing(values, chains)[0]
        diverges = statistics["diverging"].mean() > MOST_DIVERGENT
        if shortfall <= 1 and not diverges:
            break
        longer = min(2 ** max(math.ceil(math.log2(shortfall)), 1), _MOST_THINNING // every)
        every, sampler.step = every * longer, sampler.step / (1 + diverges)
        still_good = np.arange(0, 0 if diverges else draws - 1, longer)
        for n, (kept, state) in enumerate(each):
            more, state = sampler.chain(state, draws - len(still_good), every)
            each[n] = concatenate([take(kept, still_good), more]), state
    seconds = time.perf_counter() - began + sampler.warm_up_seconds
    return Run("nuts", values, chains, statistics, sampler.compile_seconds, seconds)


def mixing(sites: Sites, chains: int) -> tuple[float, float]:
    """The fewest effective draws and the highest split R-hat, by rank, of any entry that varies."""
    flat = [draws.reshape(len(draws), -1) for draws in sites.values()]
    some = np.hstack([draws[:, :: draws.shape[1] // _MOST_JUDGED + 1] for draws in flat])
    varying = some[:, np.ptp(some, axis=0) > 0]
    if len(some) < 4 * chains or not varying.size:
        return len(some), 1.0
    ranks = rankdata(varying, axis=0).reshape(chains, -1, varying.shape[1])
    with np.errstate(all="ignore"):
        effective, r_hat = effective_sample_size(ranks), split_gelman_rubin(ranks)
    # Draws that alternate can make the estimate negative.
    return float(np.where(effective > 0, effective, len(some)).min()), float(r_hat.max())
