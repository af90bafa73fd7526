"""A cold start, from the caller's side: start a helper, relay what it says, and keep its answer as a receipt."""
