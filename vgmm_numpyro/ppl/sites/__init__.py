"""The sites of each part, other than the textbook's. Importing a file registers them."""
