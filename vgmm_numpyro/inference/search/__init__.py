"""The search for the number of components, and for a good optimum."""
