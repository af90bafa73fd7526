"""All the reading: of environments, wheels, the catalogue and the machine."""
