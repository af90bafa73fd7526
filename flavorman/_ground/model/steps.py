"""Type aliases for the plain values that any receipt may hold."""

Variables = dict[str, str | None]  # a value of None unsets its variable
Lease = tuple[str, bool]  # a cache entry's folder, and whether it is in the user's own cache
