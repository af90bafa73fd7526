"""Manifests at URLs, and what a machine's caches and mirrors hold."""
