"""Finds the manifest, the hooks or the lock for an engine, and writes manifests."""
