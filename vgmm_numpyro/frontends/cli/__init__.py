"""The `vgmm` command."""
