"""Options for compiling the model and guide."""

from typing import Any

import jax

from vgmm_numpyro import forks

# Before JAX 0.12, two large batched factorisations that run at once can deadlock a small CPU.
IN_TURN: dict[str, Any] = {}
if jax.__version_info__ < (0, 12):
    IN_TURN["xla_cpu_enable_concurrency_optimized_scheduler"] = False
    IN_TURN["xla_cpu_scheduler_type"] = "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"


def float64() -> Any:
    """The context that our own NumPyro runs go in. It holds for this thread alone."""
    if forks.jax_is_inherited():
        raise RuntimeError(
            "this needs JAX, which would hang: it was running before this process was forked. "
            'Start workers with multiprocessing.get_context("spawn")'
        )
    return jax.enable_x64(True)
