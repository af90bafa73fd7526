"""Finding the manifest, the hooks or the lock for an engine, and writing manifests."""
