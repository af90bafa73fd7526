"""Manages the cache on disk: its layout, its entries, its locks and its pruning.

List any new file or folder in layout.py. Later releases must be able to open the caches of earlier ones.
"""
