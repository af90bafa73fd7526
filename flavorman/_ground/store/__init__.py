"""Gets artifacts from their sources into the cache, verified."""
