"""Runs the starts that are slower than a warm one: a portable start, and a cold start through a helper process.

To give a new kind of request the same three speeds, write a `messages.Job` for it, and use `cached_jobs.answer_to`.
"""
