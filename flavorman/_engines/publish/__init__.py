"""For those who publish an engine or a mirror: inspecting artifacts, and writing and checking manifests."""
