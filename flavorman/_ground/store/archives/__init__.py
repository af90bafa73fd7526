"""Unpacks zip and tar files safely."""
