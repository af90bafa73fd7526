"""The exceptions that say why an artifact could not be fetched."""


class Unavailable(Exception):
    """One source did not supply the artifact complete and safe. The message is a clause that says why."""


class SourceDown(Unavailable):
    """The source does not answer at all, so it is not asked for any other artifact."""


class WrongBytes(Unavailable):
    """The download has a different size or hash from the manifest's."""


class Cancelled(Exception):
    """The artifact is no longer wanted."""
