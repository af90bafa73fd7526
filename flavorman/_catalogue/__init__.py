"""Manifests: reading one, and finding the one for an engine."""
