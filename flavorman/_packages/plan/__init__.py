"""Finds a change that the judge passes. Nothing here does any I/O, beyond reading the catalogue."""
