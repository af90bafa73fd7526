"""From a request to a plan: the origins of a library, one attempt at each candidate, and its trial."""
