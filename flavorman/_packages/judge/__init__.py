"""Finds what is wrong with packages. It is a pure function of their facts and a target."""
