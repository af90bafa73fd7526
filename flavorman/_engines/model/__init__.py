"""Frozen values: what is asked of an engine, and the plan that opens it."""
