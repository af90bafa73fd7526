"""Runs work that may hang, crash or disturb the caller in child processes. The parent's side starts no thread.

For a new kind of work, write a function `main(task, send)`, and run it with `launch.Child`.
"""
