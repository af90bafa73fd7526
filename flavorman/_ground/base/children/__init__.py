"""Child processes, for work that may hang, crash or disturb the caller. The parent's side starts no thread."""
