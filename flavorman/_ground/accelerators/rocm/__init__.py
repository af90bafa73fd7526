"""Supports AMD's GPUs through ROCm.

accelerator.py puts the parts together. A new GPU goes in the tables of targets.py, and a new library in libraries.py.
"""
