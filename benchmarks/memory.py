"""The time and heap of default fits to a memory map and to an array, each in a fresh process.

The heap is Linux's count of anonymous pages, so it includes JAX's buffers and no mapped file.
"""

import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
from timing import clusters, fresh, heading, row, timed

import vgmm_numpyro as vg

COLUMNS, BLOCK = 4, 2_000_000


def heap():
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("RssAnon")) / 1024


def measure(path, mode):
    vg.fit(clusters(20_000, COLUMNS, 5)[0])  # JAX's own memory is not the fit's.
    x = np.load(path, mmap_mode="r" if mode == "map" else None)
    seen = [heap()]

    def watch():
        while True:
            seen.append(heap())
            time.sleep(0.02)

    threading.Thread(target=watch, daemon=True).start()
    seconds, fit = timed(vg.fit, x)
    print(fit.n_components, f"{seconds:.1f} {x.nbytes / 2**20:.0f} {seen[0]:.0f} {max(seen):.0f}")


def main():
    heading("Rows", "Held in", "K", "Seconds", "Data, MiB", "Heap before", "Heap at its peak")
    block, labels = clusters(BLOCK, COLUMNS, 5, apart=4)
    means, rng = np.array([block[labels == k].mean(0) for k in range(5)]), np.random.default_rng(1)
    for blocks in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "x.npy"
            x = np.lib.format.open_memmap(path, "w+", float, (blocks * BLOCK, COLUMNS))
            for part in np.split(x, blocks):
                part[:] = rng.choice(means, BLOCK) + rng.standard_normal(part.shape)
            x.flush()
            for mode, name in (("map", "A memory map"), ("array", "An array")):
                row(f"{len(x):,}", name, *fresh(__file__, path, mode).split())


if __name__ == "__main__":
    measure(*sys.argv[1:]) if sys.argv[1:] else main()
