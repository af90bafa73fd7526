"""Finds what is wrong with packages. The result is a pure function of their facts and a target."""
