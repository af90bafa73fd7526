"""Defines the marker `flavorman.OUT`. It has its own module, so that importing it costs a framework nothing."""


class Out:
    """A marker that stands for a pointer to one output value."""

    def __repr__(self) -> str:
        return "flavorman.OUT"


OUT = Out()
