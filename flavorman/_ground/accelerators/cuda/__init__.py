"""NVIDIA's GPUs through CUDA: facts, rules, the driver's probe and the reader of GPU code."""
