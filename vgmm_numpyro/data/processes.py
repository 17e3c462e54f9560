"""Rows that are spread over the processes of `jax.distributed`."""

from __future__ import annotations

import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from vgmm_numpyro.errors import InputError

T = TypeVar("T")


def is_spread(array: Any) -> bool:
    """Whether this is a `jax.Array` that other processes hold part of."""
    if not hasattr(type(array), "is_fully_addressable"):  # Asking JAX would import it.
        return False
    return not (array.is_fully_addressable or array.is_fully_replicated)


def own_rows(array: Any) -> Any:
    """This process's rows of a spread array. Anything else is its own already."""
    if not is_spread(array):
        return array
    parts = {shard.index[0].start or 0: shard.data for shard in array.addressable_shards}
    holders = list(array.sharding.devices_indices_map(array.shape).items())
    owners = {(index[0].start, device.process_index) for device, index in holders}
    whole_rows = all(part.shape[1:] == array.shape[1:] for part in parts.values())
    if not whole_rows or len(owners) > len({start for start, _ in owners}):
        raise InputError("a sharded array must be split by rows alone, each on one process")
    ordered = [np.asarray(parts[start]) for start in sorted(parts)]
    return ordered[0] if len(ordered) == 1 else np.concatenate(ordered)


def process_index() -> int:
    import jax

    return jax.process_index()


def gathered(own: T) -> list[T]:
    """Each process's object, in their order. All must call this at the same point."""
    message = pickle.dumps(own)
    longest = int(_all_gather(np.array([len(message)], np.int32)).max())
    # A few sizes of buffer, since each one compiles. Unpickling ignores the padding.
    padded = message.ljust(1 << max(longest.bit_length(), 12), b"\0")
    return [pickle.loads(row.tobytes()) for row in _all_gather(np.frombuffer(padded, np.uint8))]


def _all_gather(own: np.ndarray) -> np.ndarray:
    """JAX's `process_allgather` needs as many devices in every process. This uses one of each."""
    import jax

    devices = {device.process_index: device for device in reversed(jax.devices())}
    mesh = jax.sharding.Mesh([devices[index] for index in sorted(devices)], "process")
    rows = jax.make_array_from_process_local_data(
        jax.NamedSharding(mesh, jax.P("process")), own[None]
    )
    return np.asarray(jax.device_put(rows, jax.NamedSharding(mesh, jax.P())))


@contextmanager
def failing_together(distributed: bool) -> Iterator[None]:
    """If any process refuses its input, all do, where the others would wait for it for ever."""
    if not distributed:
        yield
        return
    failure = None
    try:
        yield
    except Exception as error:
        failure = error
    own = failure and (str(failure) or repr(failure), isinstance(failure, InputError | OSError))
    for index, report in enumerate(gathered(own)):
        if report:
            message, of_input = report
            kind = InputError if of_input else RuntimeError
            raise kind(f"process {index}: {message}") from failure


def require_agreement(arguments: list[dict[str, Any]]) -> None:
    """`arguments` holds each process's, by name."""
    if differing := [
        name
        for name, first in arguments[0].items()
        if any(each[name] != first for each in arguments)
    ]:
        raise InputError(f"every process must pass the same {' and '.join(differing)}")
