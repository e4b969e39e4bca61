"""The `tarnmap` command."""
