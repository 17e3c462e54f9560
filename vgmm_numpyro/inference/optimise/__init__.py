"""The algorithms that raise the bound, and the driver that runs them."""
