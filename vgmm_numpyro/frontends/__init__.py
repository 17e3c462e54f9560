"""The `vgmm` command, and the HTML report."""
