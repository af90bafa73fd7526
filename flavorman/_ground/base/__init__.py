"""The utilities that every layer uses: errors, codes, settings, wording, child processes and recorded reads.

A module that is added here must import none of the layers above, such as `model` or `accelerators`.
"""
