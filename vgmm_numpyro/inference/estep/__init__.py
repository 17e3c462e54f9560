"""The E-step: one pass over the rows, from a posterior to a summary."""
