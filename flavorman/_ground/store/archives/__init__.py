"""Unpacks zip and tar files safely.

To add a format, make `members.Archive` list its entries, and allow its suffix in `manifests.values`.
"""
