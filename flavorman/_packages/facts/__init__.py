"""Reads the facts that the judge works on: from environments, wheels, the catalogue and the machine."""
