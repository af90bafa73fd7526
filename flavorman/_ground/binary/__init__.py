"""What a library's own bytes say. Nothing here loads the library or needs NVIDIA's tools."""
