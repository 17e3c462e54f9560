"""The one loop that runs every algorithm. It owns stopping, progress and checkpoints."""

from __future__ import annotations

import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from vgmm_numpyro.inference.optimise.checkpoint import Checkpoint
from vgmm_numpyro.inference.optimise.problem import State
from vgmm_numpyro.support.values import flattened, restored, value

DEFAULT_TOL = 1e-6
_SMALLEST_TOL = 1e-13  # Smaller gains per row are rounding, so no smaller `tol` could be met.
_DELAY_SECONDS = 1.0


@value
class Iterate:
    """Where an algorithm has got to. Each adds what it carries from step to step."""

    state: State
    steps: int


class Algorithm[T: Iterate](ABC):
    @abstractmethod
    def init(self) -> T: ...

    @abstractmethod
    def step(self, iterate: T) -> T: ...

    @abstractmethod
    def has_converged(self, iterate: T) -> bool: ...

    def resume(self, saved: Callable[[Any], Any]) -> T:
        """The iterate that a checkpoint kept. `saved` fills in a blank one."""
        raise NotImplementedError

    def seconds_aside(self, iterate: T) -> float:
        """The part of the last step's time that is not to be counted."""
        return 0.0


class Stopping(NamedTuple):
    tol: float
    """The gain per row that is small enough. With 0, every step is taken."""
    max_steps: float = np.inf

    def enough(self, n_rows: float) -> float:
        """What a converged fit may still gain. With `tol=0`, convergence goes by the default."""
        return max(self.tol or DEFAULT_TOL, _SMALLEST_TOL) * n_rows


class Monitor(NamedTuple):
    """Where a run reports to."""

    tick: Callable[[int], None] = lambda size: None
    checkpoint: Checkpoint = Checkpoint()

    def of(self, stage: str) -> Monitor:
        return Monitor(self.tick, self.checkpoint.of(stage))

    def remembered(self, compute: Callable[[], Any], blank: Callable[[], Any]) -> Any:
        """What `compute` gives, or what it gave before the fit was resumed."""
        if saved := self.checkpoint.saved:
            return restored(blank(), saved, "result")
        result = compute()
        self.checkpoint.keep(lambda: flattened(result, "result"), now=True)
        return result


class Run[T: Iterate](NamedTuple):
    last: T
    trace: np.ndarray
    """The steps, seconds and ELBO after each call of `init` or `step`, (calls, 3)."""
    converged: bool


def run[T: Iterate](algorithm: Algorithm[T], stopping: Stopping, monitor: Monitor) -> Run[T]:
    """Step until the algorithm converges, or runs out of steps."""
    started = time.perf_counter()
    if saved := monitor.checkpoint.saved:
        iterate = algorithm.resume(lambda blank: restored(blank, saved, "iterate"))
        trace = saved["trace"].tolist()
    else:
        iterate, trace = algorithm.init(), []
        trace.append([iterate.steps, time.perf_counter() - started, iterate.state.elbo])

    def progress() -> dict[str, Any]:
        return flattened(iterate, "iterate") | {"trace": np.array(trace)}

    while True:
        is_last = iterate.steps >= stopping.max_steps
        converged = (is_last or stopping.tol > 0) and bool(algorithm.has_converged(iterate))
        monitor.tick(iterate.state.size)
        monitor.checkpoint.keep(progress, now=is_last or converged)
        if is_last or converged:
            return Run(iterate, np.array(trace), converged)
        started, iterate = time.perf_counter(), algorithm.step(iterate)
        seconds = time.perf_counter() - started - algorithm.seconds_aside(iterate)
        trace.append([iterate.steps, trace[-1][1] + seconds, iterate.state.elbo])


@contextmanager
def progress_bar(wanted: bool | None) -> Iterator[Callable[[int], None]]:
    """A bar on standard error. Unasked, it shows only on a long fit that a person can see."""
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not (watched if wanted is None else wanted):
        yield Monitor().tick
        return
    from tqdm import tqdm

    delay = 0 if wanted else _DELAY_SECONDS
    with tqdm(desc="Fitting", unit=" iterations", delay=delay, leave=False) as bar:

        def tick(size: int) -> None:
            bar.set_postfix_str(f"K = {size}", refresh=False)
            bar.update()

        yield tick
