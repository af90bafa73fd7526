"""Why an artifact could not be had."""


class Unavailable(Exception):
    """One source did not give the artifact, whole and safe. The message is a clause that says why."""


class SourceDown(Unavailable):
    """The source does not answer at all, so it is not worth asking for anything else."""


class WrongBytes(Unavailable):
    """What came has another size or hash than the manifest gives."""


class Cancelled(Exception):
    """The artifact is no longer wanted."""
