"""The public form of a reason or a warning: a stable code, and a message for people."""

from dataclasses import dataclass

from flavorman._ground.base.errors import FallbackWarning


@dataclass(frozen=True)
class Reason:
    code: str
    message: str


def coded_as_json(coded: FallbackWarning | Reason) -> dict[str, str]:
    return {"code": coded.code, "message": coded.message}
