"""The pass over the rows, and the loops that use it."""
