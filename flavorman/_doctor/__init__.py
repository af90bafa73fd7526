"""Implements `flavorman doctor`, which finds out why engines and packages do not use a machine's GPU."""
