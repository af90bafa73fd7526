"""Imports and reads an engine's hooks: the Python functions and values that adapt flavorman to that engine."""
