"""What libraries need: following their dependencies, and the order to open them in."""
