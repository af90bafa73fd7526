"""The `flavorman` command."""
