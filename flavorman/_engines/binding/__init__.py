"""Turns C declarations and headers into the tables that cffi's backend opens a library with. No compiler is needed.

`bindings` is the entry point, and caches the results. It runs `compile` in a child process. For a header, `headers` has
the `preprocessor` expand it, splits it into `statements`, and gives each to the `parser`.
"""
