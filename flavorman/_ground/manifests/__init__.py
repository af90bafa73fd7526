"""Reads manifests, and locates the ones that flavorman ships.

To add a key, allow and read it in read.py, and give it a field in `model.manifest`. A key for one kind of GPU goes in
that accelerator's `ManifestKeys`.
"""
