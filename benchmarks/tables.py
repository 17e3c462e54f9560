"""Time a warm default fit on real tables, beside scikit-learn's BIC sweep and mclust."""

import argparse
import warnings

import labelled_sets
import numpy as np
from quality import mclust, most_components, sweep
from threadpoolctl import threadpool_limits
from timing import best, heading, row

import vgmm_numpyro as vg


def ratios(name, x, labels, limit):
    """Where mclust is stopped, its ratio is a lower bound."""
    ours = best(lambda: vg.fit(x, progress=False), budget=0)
    with threadpool_limits(1):  # The sweep is slower on these with more.
        theirs = best(sweep, x, most_components(labels), 0, budget=0)
    found, seconds = mclust(x, most_components(labels), limit)
    beside_r = "-" if np.isnan(seconds) else f"{'over ' * (found is None)}{seconds / ours:.1f}x"
    row(name, "{:,} x {}".format(*x.shape), f"{ours:.2f}", f"{theirs / ours:.1f}x", beside_r)
    return theirs / ours, seconds / ours


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="a folder with thyroid.csv, banknote.csv and tables/")
    parser.add_argument("--mclust-seconds", type=float, default=20, help="its limit, or 0 to skip")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", module="sklearn")
    warnings.filterwarnings("ignore", "Mean of empty slice|All-NaN")
    for title, sets in {
        "Classic sets and tables": [
            *labelled_sets.classic(options.data),
            *labelled_sets.tables(options.data),
        ],
        "Unseen tables": labelled_sets.from_r(labelled_sets.UNSEEN),
    }.items():
        heading(title, "Rows x columns", "Ours, s", "Beside the sweep", "Beside mclust")
        medians = np.nanmedian([ratios(*each, options.mclust_seconds) for each in sets], axis=0)
        row("**Median**", "", "", *(f"{median:.1f}x" for median in medians))


if __name__ == "__main__":
    main()
