"""Frozen values with no I/O: a host, a manifest, requirements and a fix."""
