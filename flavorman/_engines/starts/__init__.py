"""What the caller does for an engine when no receipt serves, and the jobs that it gives a helper."""
