"""Supports Intel's GPUs as PyTorch's XPU builds use them, all in accelerator.py. No engine is built for them yet."""
