"""A warm start: find a receipt, check it, and open what it names. It imports nothing that Python has not."""
