"""Runs a cold start: the calling process's side of it, and the jobs that it gives to a helper process."""
