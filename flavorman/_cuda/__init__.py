"""NVIDIA's facts, and the rules that follow directly from them."""
