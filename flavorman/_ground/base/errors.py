"""The errors and warnings that callers see."""

from flavorman._ground.base.words import printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from flavorman._ground.base.codes import ErrorCode, WarningCode


class FlavormanError(Exception):
    """The base of every error. `code` is stable; the message is for people."""

    def __init__(self, code: "ErrorCode", message: str) -> None:
        self.message = printable(message)
        super().__init__(code, self.message)
        self.code: str = code
        self._code: ErrorCode = code
        # What was known when the error arose; `--json` prints it beside the error.
        self._details: dict[str, object] = {}

    def __str__(self) -> str:
        return self.message


class EngineError(FlavormanError):
    """A call into the engine failed; the message is the engine's own.

    `function` is the name of the function, if it was called through `Engine.call`. `status` is the engine's number
    for the failure, if it has one.
    """

    function: "str | None" = None
    status: "int | None" = None


class FallbackWarning(UserWarning):
    """A warning that the outcome is not the best that this machine could have. It says why, and what would fix it."""

    def __init__(self, code: "WarningCode", message: str) -> None:
        self.message = printable(message)
        super().__init__(code, self.message)
        self.code: str = code
        self._code: WarningCode = code

    def __str__(self) -> str:
        return self.message

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FallbackWarning) and self.args == other.args

    def __hash__(self) -> int:
        return hash(self.args)


def keeps_changing(path: str) -> FlavormanError:
    """Returns the error for a file that has changed during every attempt to load it."""
    message = f"{path} changes each time that it is tried. Wait until the build or copy that writes it has finished."
    return FlavormanError("load-failed", message)
