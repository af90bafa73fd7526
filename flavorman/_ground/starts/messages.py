"""Defines the task that the caller sends to a helper, and the messages that come back."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Protocol, TypeVar

from flavorman._ground.base.codes import ErrorCode
from flavorman._ground.base.recorded import Observations
from flavorman._ground.base.stderr import Display, Terminal
from flavorman._ground.model.steps import Lease

if TYPE_CHECKING:
    from flavorman._ground.base import probes
    from flavorman._ground.stamping import ProbeRequest


T = TypeVar("T", covariant=True)


class JobResult(Generic[T]):
    """A job's answer, with the cache entries that must be kept for it, and the observations that it depends on."""

    def __init__(self, answer: T, leases: Sequence[Lease] = ()) -> None:
        self.answer, self.leases, self.observations = answer, list(leases), Observations()


class Job(Protocol[T]):
    """Work for a helper. The caller imports the job's module too, so import what the work needs only inside `run`."""

    def drivers_to_ask(self) -> tuple[list[str], str] | None:
        """Returns the accelerators that the job will detect and the caller's Python prefix, to start probes early."""

    def run(self, display: Display) -> JobResult[T]: ...


class HelperTask(NamedTuple):
    job: Job[Any]
    observations: Observations | None  # the caller's observations so far, for the helper to add to
    terminal: Terminal | None
    log_level: int | None  # None if the caller does not use logging
    reports_progress: bool
    answers: "dict[ProbeRequest, probes.ProbeAnswer]"  # the answers that the caller already has from drivers


class Heartbeat(NamedTuple):
    pass


class Log(NamedTuple):
    level: int
    text: str


class StandardErrorText(NamedTuple):
    """Text for the caller's standard error."""

    text: str


class Progressed(NamedTuple):
    file: str
    done: int
    total: int


class JobFailed(NamedTuple):
    code: ErrorCode
    message: str
    details: dict[str, object]


Message = Heartbeat | Log | StandardErrorText | Progressed | JobFailed | JobResult[Any]
