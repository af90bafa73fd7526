"""Installed Python packages: whether they can use the GPUs, what would make them, and doing that."""
