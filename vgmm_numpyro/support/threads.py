"""Work on blocks of rows, shared among the cores. NumPy and XLA both let go of the GIL."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import chain, islice

from threadpoolctl import ThreadpoolController

_MOST_THREADS = 16
_limiting = threading.Lock()
_this_thread = threading.local()


def cores() -> int:
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(count or 1, _MOST_THREADS)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Have BLAS leave the cores to our threads. Its own would spin on them after each product."""
    # The limit is the process's, and only the thread that set it can lift it. So the first caller
    # sets it and lifts it, and calls that overlap with that one leave it alone.
    if not _limiting.acquire(blocking=False):
        yield
        return
    try:
        with _controller().limit(limits=1, user_api="blas"):
            yield
    finally:
        _limiting.release()


def in_threads[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map`, in order, with a bounded number of results waiting."""
    items = iter(items)
    first = list(islice(items, 2))
    if len(first) < 2 or cores() == 1 or hasattr(_this_thread, "is_worker"):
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
    return ThreadPoolExecutor(cores(), initializer=setattr, initargs=(_this_thread, "is_worker", 1))


if hasattr(os, "register_at_fork"):  # A child has none of its parent's threads.
    os.register_at_fork(after_in_child=_pool.cache_clear)
