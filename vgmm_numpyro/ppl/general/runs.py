"""What a run of any method gives, and the run of NUTS."""

import math
import time
from typing import NamedTuple

import numpy as np

from vgmm_numpyro.ppl.general.mixing import mixing
from vgmm_numpyro.ppl.general.nuts import Sampler
from vgmm_numpyro.ppl.general.traces import Sites
from vgmm_numpyro.support.values import concatenate, take

MOST_DIVERGENT = 0.01
_EFFECTIVE_DRAWS, _MOST_THINNING = 400, 8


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


def run_nuts(sampler: Sampler, draws: int, chains: int, until_good: bool) -> Run:
    """So many draws in each chain. `until_good` goes on, and thins, while they are poor."""
    began, every = time.perf_counter(), 1
    each = [sampler.chain(state, draws, every) for state in sampler.starts(chains)]
    while True:
        values, statistics = concatenate([kept for kept, _ in each]).values()
        if not until_good or every == _MOST_THINNING:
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
