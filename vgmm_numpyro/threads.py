"""Work on blocks of rows, shared among the cores. NumPy and XLA both let go of the GIL."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import chain, islice
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")

_MOST_THREADS = 16
_lock = threading.Lock()
_limits: list[Any] = []


def cores() -> int:
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(count or 1, _MOST_THREADS)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Have BLAS leave the cores to our threads. Its own would spin on them after each product."""
    with _lock:  # The limit is the process's, so the last user to leave must be the one to lift it.
        _limits.append(_limits[0] if _limits else _controller().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _lock:
            limit = _limits.pop()
            if not _limits:
                limit.restore_original_limits()


def in_threads(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map`, in order, with a bounded number of results waiting."""
    items = iter(items)
    first = list(islice(items, 2))
    if len(first) < 2 or cores() == 1 or threading.current_thread().name.startswith(__name__):
        yield from map(function, chain(first, items))
        return
    waiting: deque[Future[R]] = deque()
    with one_blas_thread():
        for item in chain(first, items):
            waiting.append(_pool().submit(function, item))
            if len(waiting) > 2 * cores():
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


@cache
def _controller() -> ThreadpoolController:
    return ThreadpoolController()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(cores(), thread_name_prefix=__name__)


if hasattr(os, "register_at_fork"):  # A child has none of its parent's threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)
