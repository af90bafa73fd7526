"""The marker `flavorman.OUT`. It has a module of its own, so that importing it costs a framework nothing."""


class Out:
    """Stands for a pointer to one output value."""

    def __repr__(self) -> str:
        return "flavorman.OUT"


OUT = Out()
