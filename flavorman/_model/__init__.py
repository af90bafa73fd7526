"""Frozen values with no I/O: a host, a manifest, requirements, a request and a fix."""
