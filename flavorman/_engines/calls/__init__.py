"""Implements `Engine.call`, which converts Python values to C arguments and C outputs to Python values."""
