"""What the caller asks of a helper, and what comes back."""

from typing import TYPE_CHECKING, Any, NamedTuple

from flavorman._base.codes import ErrorCode, WarningCode
from flavorman._base.recorded import Observations
from flavorman._base.stderr import Terminal
from flavorman._binding.tables import Tables
from flavorman._catalogue.registration import Registration
from flavorman._model.options import Options
from flavorman._model.plan import Plan, Preloading
from flavorman._model.process import Process

if TYPE_CHECKING:
    from flavorman._base import questions
    from flavorman._model.host import Host
    from flavorman._stamps import Question


class Load(NamedTuple):
    name: str
    arguments: Options
    flags: Options
    registration: Registration
    process: Process
    download: bool
    documents: dict[str, bytes]  # that only the caller can read, by path


class Fetch(NamedTuple):
    name: str
    arguments: Options
    registration: Registration
    process: Process
    host: "Host | str | None"
    documents: dict[str, bytes]


class BindMore(NamedTuple):
    name: str
    c_source: tuple[Any, ...]
    declarations: str


class Preload(NamedTuple):
    package: str
    process: Process
    download: bool


Job = Load | Fetch | BindMore | Preload


class Order(NamedTuple):
    job: Job
    observations: Observations | None  # the caller's so far, for the helper to add to
    terminal: Terminal | None
    log_level: int | None  # None if nobody listens
    reports_progress: bool
    answers: "dict[Question, questions.Answer]"  # that the caller has got from drivers


class Heartbeat(NamedTuple):
    pass


class Log(NamedTuple):
    level: int
    text: str


class Show(NamedTuple):
    """Text for the caller's standard error."""

    text: str


class Progressed(NamedTuple):
    file: str
    done: int
    total: int


class Failed(NamedTuple):
    code: ErrorCode
    message: str
    details: dict[str, object]


class Planned(NamedTuple):
    plan: Plan
    observations: Observations
    mapped_by_trial: list[str]


class Fetched(NamedTuple):
    path: str
    warnings: list[tuple[WarningCode, str]]


class Bound(NamedTuple):
    tables: Tables
    signatures: str
    observations: Observations


class Supplied(NamedTuple):
    plan: Preloading
    observations: Observations


Answer = Planned | Fetched | Bound | Supplied
Message = Heartbeat | Log | Show | Progressed | Failed | Answer
