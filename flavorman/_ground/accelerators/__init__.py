"""Holds everything that is specific to one kind of GPU.

To add an accelerator, make a subpackage that implements the protocols in protocol.py, and list it in registry.py.
"""
