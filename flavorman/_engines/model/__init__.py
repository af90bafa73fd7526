"""Defines the immutable values that describe a request for an engine, and the plan that opens the engine."""
