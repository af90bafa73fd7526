"""Immutable values that do no I/O, such as a host, a manifest, requirements and a fix.

A value belongs here if engines and packages both use it. Code that reads one from a file or a machine does not.
"""
