"""Chooses among a manifest's builds: a pure function of the host, the manifest and the request."""
