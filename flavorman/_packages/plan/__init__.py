"""Finds a change that the judge accepts. Nothing here does any I/O, apart from reading the catalogue."""
