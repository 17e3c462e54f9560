"""Options for compiling the model and guide."""

# For large programs that run for seconds. They compile in about half the time.
BRISKLY = {"xla_backend_optimization_level": 1}

# For code that runs only a few times. Optimising it would take longer than it saves.
QUICKLY = {"xla_backend_optimization_level": 0}
