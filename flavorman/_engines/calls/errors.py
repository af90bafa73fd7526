"""Turns an engine's status into EngineError."""

from flavorman._engines.hooks.reading import hooks_of
from flavorman._ground import defer_forks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Engine = Any  # the real class cannot be imported, since its module imports this one


class StatusChecker:
    """A checker that applies one engine's error convention to the statuses of its calls."""

    def __init__(self, engine: "Engine") -> None:
        hooks = hooks_of(engine._plan["binding"]["hooks"])
        self._engine, self._number_of = engine, hooks.status_number
        self._error_of = hooks.error or _nonzero_is_failure

    def check(self, status: "Any", function: "str | None") -> None:
        """Raises EngineError if the status means failure. `function` names the C function that gave it, if known."""
        # The number is read first, as the hook may release the status.
        number = self._number_of(self._engine, status) if self._number_of and status else status
        message = self._error_of(self._engine, status)
        if message is not None:
            with defer_forks:
                from flavorman._engines.hooks.backtraces import cause_first
                from flavorman._ground.base.errors import EngineError
            error = EngineError("engine-error", cause_first(message.expandtabs(4)))
            error.function, error.status = function, number if isinstance(number, int) else None
            raise error


def _nonzero_is_failure(engine: "Engine", status: "Any") -> "str | None":
    """Returns an error message for any status but zero. This is the default for an engine with no `error` hook."""
    if not status:
        return None
    function = engine._plan["binding"]["last_error"]
    text = getattr(engine.lib, function)() if function else None
    message = engine.ffi.string(text).decode(errors="replace").strip() if text else ""
    return message or f"{engine.name} failed with status {status}"
