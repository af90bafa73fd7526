"""Turns declarations and headers into the tables that cffi's backend opens, with no compiler."""
