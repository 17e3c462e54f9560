"""What the benchmarks share."""

import subprocess
import sys
import time

import numpy as np


def clusters(n_rows, columns, components, apart=None, seed=0):
    """Unit Gaussians whose means have the deviation `apart`, and each row's label.

    By default they overlap, and about as much in any number of columns.
    """
    apart = apart or 6 / columns**0.5
    rng = np.random.default_rng(seed)
    labels = rng.integers(components, size=n_rows)
    centres = apart * rng.standard_normal((components, columns))
    return centres[labels] + rng.standard_normal((n_rows, columns)), labels


def timed(call, *arguments, **keywords):
    start = time.perf_counter()
    result = call(*arguments, **keywords)
    return time.perf_counter() - start, result


def best(call, *arguments, budget=1.0):
    """The shortest warm time: of three calls, of as many as fit in `budget`, or of a long one."""
    times = []
    while (len(times) < 3 and sum(times) < 4) or sum(times) < budget:
        times.append(timed(call, *arguments)[0])
    return min(times)


def per_iteration(run, extra):
    """The difference between a long and a short fit, which leaves out their set-up."""
    short = best(run, 2, budget=0)
    return (best(run, 2 + extra, budget=0) - short) / extra


def fresh(*arguments):
    """Run Python in a new process, and return what it prints."""
    return subprocess.run(
        [sys.executable, *map(str, arguments)], check=True, capture_output=True, text=True
    ).stdout


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*names):
    print()
    row(*names)
    print("|---" * len(names) + "|")
