"""Supports GPUs of any maker through Vulkan. accelerator.py puts the parts together."""
