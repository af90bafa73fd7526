"""What a machine is: detected here, or read from a profile."""
