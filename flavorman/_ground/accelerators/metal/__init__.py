"""Apple's GPUs through Metal. None of this has run on a Mac."""
