"""Finds out why a machine is not on its GPU."""
