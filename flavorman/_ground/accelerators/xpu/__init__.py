"""Intel's GPUs, as PyTorch's XPU builds use them. No engine is built for them yet."""
