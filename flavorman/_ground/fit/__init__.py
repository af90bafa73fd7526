"""Checks whether native code is compatible with a machine, and where its libraries would come from, with no I/O.

A new rule about the system or the processor goes in platform_rules.py. A rule about one kind of GPU goes in that
accelerator's `Rules`.
"""
