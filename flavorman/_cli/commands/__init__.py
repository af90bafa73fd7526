"""The commands, one in each module. Each has `run(arguments)`, which returns the exit status."""
