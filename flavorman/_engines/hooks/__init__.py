"""Importing and reading an engine's hooks."""
