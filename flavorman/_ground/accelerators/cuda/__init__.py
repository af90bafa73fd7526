"""Supports NVIDIA's GPUs through CUDA.

accelerator.py puts the parts together. A new toolkit goes in the tables of drivers.py and targets.py, and a new library
in library_records.py.
"""
