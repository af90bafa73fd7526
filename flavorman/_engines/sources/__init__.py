"""Reads manifests from URLs, and tells which artifacts a machine's caches and mirrors hold."""
