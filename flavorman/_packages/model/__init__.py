"""Defines the frozen values, with no I/O: a distribution, an inventory, a target, a finding and a change."""
