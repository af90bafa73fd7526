"""Carries a change out, or prints the commands that would."""
