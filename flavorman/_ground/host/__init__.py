"""Describes a machine, by detecting this one or by reading a profile.

A fact about one kind of GPU is detected by that accelerator's `Detector`, and one about an operating system in
`systems`. A new key of the profile also goes in profile.py and `model.host`.
"""
