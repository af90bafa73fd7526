"""From a request to an open Engine.

A warm start runs only start.py, receipt.py and engine.py. They import nothing dear at the top.
"""
