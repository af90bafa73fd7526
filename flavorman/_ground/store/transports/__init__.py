"""Gets an artifact from one source: a file, a web server, a package index or a conda channel.

To add a kind of source, write a module that fills a `Transfer`, and add it to `_sources_of` and `receive` in
sources.py.
"""
