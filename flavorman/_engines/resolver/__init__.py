"""Chooses among a manifest's builds. The choice is a pure function of the host, the manifest and the request."""
