"""A cold start: from a request to the recipe that opens an Engine."""
