"""Plain values that any receipt may hold."""

Variables = dict[str, str | None]  # None unsets one
Lease = tuple[str, bool]  # a cache entry's folder, and whether it is in the user's own cache
