"""GPUs of any maker through Vulkan."""
