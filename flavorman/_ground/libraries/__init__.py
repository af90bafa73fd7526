"""Follows the dependencies of libraries, to find what they require and the order in which to open them.

For a new use, give `walk.Walk` a function that says where each dependency is found.
"""
