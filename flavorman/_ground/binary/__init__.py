"""Reads facts from a library's own bytes, without loading the library or using NVIDIA's tools.

To add a file format, write a module whose `read` returns a `reader.Library`, and call it from `library._read`.
"""
