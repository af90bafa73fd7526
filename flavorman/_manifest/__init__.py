"""Manifests: the model, and reading, finding and writing them."""
