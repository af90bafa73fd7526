"""Gets artifacts from their sources into the cache, and verifies them. `fetcher.Fetcher` is the entry point.

A new kind of source goes in `transports`, and a new archive format in `archives`.
"""
