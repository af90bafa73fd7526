"""`Engine.call`: Python's values go in, and C's outputs come back."""
