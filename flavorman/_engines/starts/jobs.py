"""Defines the jobs that a helper process runs for an engine.

The caller imports this module too, so each job imports what it needs only when it runs.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

from flavorman._engines.binding.tables import Tables
from flavorman._engines.catalogue.registration import Registration
from flavorman._engines.loader.accelerator_guess import guess_accelerators
from flavorman._engines.model.options import NO_OPTIONS, Options
from flavorman._engines.model.plan import LoadPlan
from flavorman._ground.base import documents
from flavorman._ground.base.codes import WarningCode
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.base.stderr import Display
from flavorman._ground.model.process import ProcessState
from flavorman._ground.starts.messages import JobResult

if TYPE_CHECKING:
    from flavorman._ground.model.host import Host


class Planned(NamedTuple):
    """The result of a `Load`: the plan, and the libraries that were loaded in its trial."""

    plan: LoadPlan
    mapped_by_trial: list[str]


class Load(NamedTuple):
    """The job that chooses, fetches and tries a build, and returns the plan for opening it."""

    name: str
    arguments: Options
    flags: Options
    registration: Registration
    process: ProcessState
    download: bool
    documents: dict[str, bytes]  # the content of files that only the caller can read, by path

    def drivers_to_ask(self) -> tuple[list[str], str]:
        """Returns the accelerators whose drivers the helper should query at once, and Python's prefix."""
        manifests = self.registration.manifest, self.arguments.manifest, self.flags.manifest
        return guess_accelerators(self.name, *manifests), self.process.python_prefix

    def run(self, display: Display) -> JobResult[Planned]:
        from flavorman._engines.loader.attempt import AttemptDepth
        from flavorman._engines.loader.context import assess
        from flavorman._engines.loader.origins import search_origins
        from flavorman._engines.loader.plans import plan_of
        from flavorman._engines.loader.request import request_for
        from flavorman._engines.loader.trial import prestart_trial_child
        from flavorman._ground.store.cache.cache import Cache
        from flavorman._ground.store.fetcher import Fetcher

        documents.handed_over.update(self.documents)
        request = request_for(self.name, self.arguments, self.flags)
        with prestart_trial_child():
            context = assess(request, self.registration, self.process, download=self.download)
            search = search_origins(context, AttemptDepth.TRY, Fetcher(Cache(), display, self.download))
        assert search.attempt and search.attempt.tried
        plan = plan_of(search)
        return JobResult(Planned(plan, search.attempt.tried.mapped), plan["leases"])


class Fetch(NamedTuple):
    """The job that puts a build in the cache without loading it."""

    name: str
    arguments: Options
    registration: Registration
    process: ProcessState
    host: "Host | str | None"
    documents: dict[str, bytes]

    def drivers_to_ask(self) -> tuple[list[str], str] | None:
        if self.host is not None:
            return None
        manifests = self.registration.manifest, self.arguments.manifest
        return guess_accelerators(self.name, *manifests), self.process.python_prefix

    def run(self, display: Display) -> JobResult[tuple[str, list[tuple[WarningCode, str]]]]:
        """Returns the library's path, and the warnings."""
        from flavorman._engines.loader import prefetch
        from flavorman._engines.loader.attempt import AttemptDepth
        from flavorman._engines.loader.context import assess
        from flavorman._engines.loader.request import request_for
        from flavorman._ground.store.cache.cache import Cache
        from flavorman._ground.store.fetcher import Fetcher

        documents.handed_over.update(self.documents)
        request = request_for(self.name, self.arguments, NO_OPTIONS)
        context = assess(request, self.registration, self.process, self.host)
        fetched = prefetch.builds_to_fetch(context, AttemptDepth.FETCH, Fetcher(Cache(), display))[0]
        assert fetched.path
        return JobResult((fetched.path, [(warning._code, warning.message) for warning in fetched.warnings]))


class BindMore(NamedTuple):
    """The job that binds more C declarations for an engine that is already open."""

    name: str
    c_source: tuple[Any, ...]
    declarations: str

    def drivers_to_ask(self) -> None:
        return None

    def run(self, display: Display) -> JobResult[tuple[Tables, str]]:
        """Returns cffi's tables, and the functions' signatures."""
        from flavorman._engines.binding.bindings import CSource, bindings_for
        from flavorman._ground.store.cache.cache import Cache

        try:
            bound = bindings_for(self.name, CSource(*self.c_source), Cache(), self.declarations).bound
        except (ValueError, OSError) as error:
            message = f"The declarations given for {self.name} cannot be bound: {error}"
            raise FlavormanError("bad-setting", message) from None
        return JobResult((bound.tables, bound.signatures))
