"""Frozen values with no I/O: a distribution, an environment, a target, a finding and a change."""
