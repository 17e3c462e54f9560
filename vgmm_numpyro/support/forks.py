"""Whether JAX can run here. It hangs in a process that was forked while it was running."""

import os
import sys
from typing import Any

_inherited = False


def jax_is_inherited() -> bool:
    return _inherited


def float64() -> Any:
    """The context that our own runs of NumPyro go in. It holds for this thread alone."""
    if _inherited:
        raise RuntimeError(
            "this needs JAX, which would hang: it was running before this process was forked. "
            'Start workers with multiprocessing.get_context("spawn")'
        )
    import jax

    return jax.enable_x64(True)


def _note_fork() -> None:
    global _inherited
    # JAX has no public way to ask this, and its own would take a lock that the fork may have held.
    _inherited = bool(getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", None))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)

# A worker may import us only after it was forked.
if "multiprocessing.popen_fork" in sys.modules and sys.modules["multiprocessing"].parent_process():
    _note_fork()
