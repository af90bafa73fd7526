"""Works out what installing a lock or some requirements would put on each machine, and installs nothing."""
