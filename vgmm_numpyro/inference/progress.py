"""The progress bar."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Tick = Callable[[str], None]
"""Counts one iteration, and says what the fit is doing."""

_DELAY_SECONDS = 1.0


def silent(_: str) -> None:
    """The tick of a fit without a bar."""


@contextmanager
def progress_bar(wanted: bool | None) -> Iterator[Tick]:
    """A bar on standard error. Unasked, it shows only on a long fit that a person can see."""
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not (watched if wanted is None else wanted):
        yield silent
        return
    from tqdm import tqdm

    delay = 0 if wanted else _DELAY_SECONDS
    with tqdm(desc="Fitting", unit=" iterations", delay=delay, leave=False) as bar:

        def tick(status: str) -> None:
            bar.set_postfix_str(status, refresh=False)
            bar.update()

        yield tick
