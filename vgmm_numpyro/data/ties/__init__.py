"""Values that are not continuous draws, and rows that are not independent ones."""
