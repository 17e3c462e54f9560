"""Nesterov's momentum, for the long crawl of components that overlap.

It costs no extra pass. Where many directions are slow, it takes half the passes of SQUAREM.
"""

from vgmm_numpyro.inference.optimise.problem import State
from vgmm_numpyro.inference.optimise.squarem import mended
from vgmm_numpyro.parts.summary import HALF_A_ROW, Summary
from vgmm_numpyro.support.values import changed, chosen, map_arrays


def carried_on(state: State, earlier: Summary, streak: int) -> Summary:
    """Its summary, moved on from the `earlier` one, the more so the longer the streak.

    A step from there has an exact score, but it may be lower, and no rows may have its basis.
    """
    if not streak:
        return state.summary
    now, share = state.summary.editable, streak / (streak + 2)
    ahead = map_arrays(lambda new, old: new + share * (new - old), now, earlier.editable)
    ahead, possible = mended(ahead, state)
    if not (possible := possible & (ahead.count >= HALF_A_ROW)).all():
        ahead = chosen(possible, ahead, now)
    return changed(ahead, expansion=state.summary.expansion)
