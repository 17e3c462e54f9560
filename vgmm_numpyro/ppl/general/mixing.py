"""How well chains have mixed."""

import numpy as np
from numpyro.diagnostics import effective_sample_size, split_gelman_rubin
from scipy.stats import rankdata

from vgmm_numpyro.ppl.general.traces import Sites

_MOST_JUDGED = 500  # of one site's entries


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
