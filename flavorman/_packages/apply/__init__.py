"""Carries out a change to an environment or a process, or words the commands that would."""
