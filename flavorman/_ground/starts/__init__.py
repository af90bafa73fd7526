"""The starts that are slower than a warm one: from a like machine's receipt, or through a helper process."""
