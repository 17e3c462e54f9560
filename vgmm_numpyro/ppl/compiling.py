"""Options for compiling the model and guide."""

from typing import Any

import jax

# Before JAX 0.12, two large batched factorisations that run at once can deadlock a small CPU.
IN_TURN: dict[str, Any] = {}
if jax.__version_info__ < (0, 12):
    IN_TURN["xla_cpu_enable_concurrency_optimized_scheduler"] = False
    IN_TURN["xla_cpu_scheduler_type"] = "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"

# For large programs that run for seconds. They compile in about half the time.
BRISKLY = IN_TURN | {"xla_backend_optimization_level": 1}
if jax.__version_info__ < (0, 11):
    BRISKLY["xla_cpu_use_fusion_emitters"] = False

# For code that runs only a few times. Optimising it would take longer than it saves.
QUICKLY = BRISKLY | {"xla_backend_optimization_level": 0}
