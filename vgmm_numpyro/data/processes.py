"""Rows that are spread over the processes of `jax.distributed`."""

from __future__ import annotations

import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from vgmm_numpyro.errors import InputError
from vgmm_numpyro.support.values import flattened, restored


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


class Processes(NamedTuple):
    """Those that share a fit: this one alone, unless `distributed`.

    They exchange data only in these methods, which all must call in the same order.
    """

    distributed: bool = False

    @property
    def rank(self) -> int:
        """This process's place among them."""
        if not self.distributed:
            return 0
        import jax

        return jax.process_index()

    def gather(self, own: Any) -> list[Any]:
        """Each process's array, or value or dict of arrays, in their order."""
        if not self.distributed:
            return [own]
        return [restored(own, each, "own") for each in self.gather_named(flattened(own, "own"))]

    def gather_sum(self, own: Any) -> Any:
        return sum(self.gather(own))

    def gather_json(self, own: Any) -> list[Any]:
        return [json.loads(str(text)) for text in self.gather(np.array(json.dumps(own)))]

    def gather_named(self, own: dict[str, Any]) -> list[dict[str, Any]]:
        """Each process's arrays, whose names and shapes may differ."""
        if not self.distributed:
            return [own]
        np.savez(buffer := io.BytesIO(), **own)
        sizes = _all_gather(np.array(buffer.tell(), np.int32))
        # A few sizes of buffer, since each one compiles.
        padded = buffer.getvalue().ljust(1 << max(int(sizes.max()).bit_length(), 12), b"\0")
        messages = zip(_all_gather(np.frombuffer(padded, np.uint8)), sizes, strict=True)
        return [dict(np.load(io.BytesIO(row[:size]), allow_pickle=False)) for row, size in messages]

    @contextmanager
    def failing_together(self) -> Iterator[None]:
        """If any process fails in this block, all do, where the others would wait for ever."""
        failure = None
        try:
            yield
        except Exception as error:
            if not self.distributed:
                raise
            failure = error
        own = failure and (str(failure) or repr(failure), isinstance(failure, InputError | OSError))
        for index, report in enumerate(self.gather_json(own)):
            if report:
                message, of_input = report
                kind = InputError if of_input else RuntimeError
                raise kind(f"process {index}: {message}") from failure


ALONE = Processes()


def _all_gather(own: np.ndarray) -> np.ndarray:
    """JAX's `process_allgather` needs as many devices in every process. This uses one of each."""
    import jax

    devices = {device.process_index: device for device in reversed(jax.devices())}
    mesh = jax.sharding.Mesh([devices[index] for index in sorted(devices)], "process")
    rows = jax.make_array_from_process_local_data(
        jax.NamedSharding(mesh, jax.P("process")), own[None]
    )
    return np.asarray(jax.device_put(rows, jax.NamedSharding(mesh, jax.P())))
