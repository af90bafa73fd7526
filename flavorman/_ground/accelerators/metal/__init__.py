"""Supports Apple's GPUs through Metal, all in accelerator.py. None of this code has been run on a Mac."""
