"""Implements the calling process's side of `load` and `fetch`, for when there is no valid receipt."""

import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from flavorman._engines import Engine, global_rivals, open_engine, open_engines
from flavorman._engines.binding.tables import symbols_in, without
from flavorman._engines.catalogue.registration import registration_of
from flavorman._engines.hooks.reading import own_hooks_of
from flavorman._engines.model.options import GivenOptions, Options, options_of
from flavorman._engines.model.plan import Binding
from flavorman._engines.starts.jobs import BindMore, Fetch, Load, Planned
from flavorman._engines.starts.start_lock import one_start_at_a_time
from flavorman._ground import defer_forks, opening_lock, stamping
from flavorman._ground.base import documents, recorded
from flavorman._ground.base.codes import ErrorCode
from flavorman._ground.base.errors import FallbackWarning, FlavormanError, keeps_changing
from flavorman._ground.base.stderr import OnProgress
from flavorman._ground.host.process import this_process
from flavorman._ground.starts import receipt_writer
from flavorman._ground.starts.helper import ask_helper, first_observations
from flavorman._ground.starts.portable_start import PortableStart
from flavorman._ground.system import system

if TYPE_CHECKING:
    from flavorman._ground.model.host import Host
    from flavorman._ground.stamping import ProcessView

_MOST_ATTEMPTS = 10


def load(
    name: str,
    arguments: GivenOptions,
    flags: GivenOptions,
    download: bool,
    portable_start: PortableStart,
    progress: OnProgress | None,
    is_command: bool,
) -> bool:
    """Ensures that `open_engines` has a build that meets the request. Returns whether this call opened it.

    `portable_start` has the state of the process as the warm start saw it, and as the next warm start will see it:
    before any of this module's imports.
    """
    variables, mapped, folder = portable_start.view
    manifests: dict[str, bytes] = {}
    changed: list[str] = []
    held_globally: list[str] = []
    for _ in range(_MOST_ATTEMPTS):
        if name in open_engines:
            break
        observations = first_observations()
        # Outside the engine's lock, since an entry point may import a package that calls `load` itself.
        with defer_forks, recorded.recording(observations):
            options = options_of(*arguments), options_of(*flags)
            engine_paths = tuple(engine.path for engine in list(open_engines.values()))
            process = this_process(mapped)._replace(engine_paths=engine_paths, global_libraries=tuple(held_globally))
            # The hooks may read a program's state, so they are imported in its process. A command has no such state,
            # and must not run a package that calls `load`.
            registration = registration_of(name, process.import_folders, in_this_process=not is_command)
        manifests = manifests or _documents_of(options)
        job = Load(name, *options, registration, process, download, manifests)
        with one_start_at_a_time(name):
            if name in open_engines:
                break
            at_launch = dict(os.environ), mapped, system.working_folder()
            done = ask_helper(job, observations, _callable(progress), portable_start.hand_over(observations))
            planned, observations = done.answer, done.observations
            if _is_unchanged(at_launch, observations):
                receipt_writer.write(
                    portable_start.keys, (variables, mapped, folder), planned.plan, done.leases, observations
                )
            with defer_forks, opening_lock():
                if name in open_engines:
                    break
                # An import may have loaded a library in the meantime, which the trial did not take into account.
                mapped_now = system.mapped_libraries()
                changed = observations.changed_files()
                rivals = global_rivals(planned.plan)
                held_globally += rivals
                if not changed and not rivals and not _has_loaded_more(planned, observations, mapped, mapped_now):
                    _open(planned)
                    return True
            variables, mapped, folder = dict(os.environ), mapped_now, system.working_folder()
    else:
        if changed:
            raise keeps_changing(changed[0])
        raise FlavormanError(
            "load-failed", f"Another thread keeps loading libraries that {name} needs; load {name} before it starts."
        )
    _require_to_meet(open_engines[name], options_of(*arguments), options_of(*flags))
    return False


def fetch(
    name: str, arguments: GivenOptions, host: object, progress: OnProgress | None
) -> tuple[str, list[FallbackWarning]]:
    """Has a helper put an engine in the cache. Returns the library's path, and the warnings."""
    name = str(name).strip().lower()
    with defer_forks:
        process = this_process()
        options, host = options_of(*arguments), _sendable(host)
        registration = registration_of(name, process.import_folders, in_this_process=True)
    read_here = _documents_of([options]) | _read_here([host], "bad-profile")
    job = Fetch(name, options, registration, process, host, read_here)
    path, warnings = ask_helper(job, None, _callable(progress)).answer
    return path, [FallbackWarning(code, message) for code, message in warnings]


def bind_more(engine: Engine, declarations: object, portable_start: PortableStart) -> Binding:
    """Returns an engine's binding with these C declarations added, and saves it in a receipt."""
    if not isinstance(declarations, str):
        raise FlavormanError("bad-setting", f"The declarations given for {engine.name} must be text.")
    observations = first_observations()
    with recorded.recording(observations):
        recorded.stamp(engine.path)
    with defer_forks:
        macros_for = own_hooks_of(engine._plan["binding"]["hooks"]).macros
    text = "".join([macros_for(declarations) if macros_for else "", declarations])
    done = ask_helper(BindMore(engine.name, engine._plan["binding"]["c_source"], text), observations)
    tables, signatures = done.answer
    binding = engine._plan["binding"] | {"tables": tables, "signatures": signatures}
    with defer_forks:
        draft = Engine(engine._plan | {"binding": binding})
    absent = set()
    for symbol in symbols_in(tables):
        try:
            getattr(draft.lib, symbol)
        except (draft.ffi.error, NotImplementedError):
            absent.add(symbol)
    binding["tables"] = without(tables, absent)
    receipt_writer.write(portable_start.keys, portable_start.view, binding, [], done.observations)
    return binding


def _callable(progress: OnProgress | None) -> OnProgress | None:
    """Returns `progress`, after checking that it is None or can be called."""
    if progress is not None and not callable(progress):
        raise FlavormanError("bad-setting", f"progress must be a function of (file, done, total), not {progress!r}.")
    return progress


def _documents_of(options: Sequence[Options]) -> dict[str, bytes]:
    manifests, locks = [each.manifest for each in options], [each.lock for each in options]
    return _read_here(manifests, "bad-manifest") | _read_here(locks, "bad-lock")


def _read_here(paths: Iterable[object], code: ErrorCode) -> dict[str, bytes]:
    """Reads the documents that a helper cannot open, such as /dev/stdin."""
    ours = [path for path in paths if isinstance(path, str) and documents.names_a_descriptor(path)]
    return {path: documents.read_bytes(path, code) for path in ours}


def _is_unchanged(at_launch: "ProcessView", observations: recorded.Observations) -> bool:
    """Returns whether the watched state that the helper inherited is unchanged. Another thread may have changed it."""
    _, mapped, _ = at_launch
    now = dict(os.environ), mapped, system.working_folder()
    watches = recorded.by_kind(observations.watches)
    return stamping.process_state(watches, at_launch) == stamping.process_state(watches, now)


def _has_loaded_more(planned: Planned, observations: recorded.Observations, before: list[str], now: list[str]) -> bool:
    """Returns whether the process has since loaded a library that affects the choice and was not in the trial."""
    new = [path for path in now if path not in before and path not in planned.mapped_by_trial]
    return bool(stamping.watched_libraries(recorded.by_kind(observations.watches), new))


def _open(planned: Planned) -> None:
    try:
        open_engine(planned.plan)
    except OSError as error:
        summary = planned.plan["summary"]
        name = summary["name"]
        raise FlavormanError(
            "load-failed",
            f"{name} {summary['version']} {summary['flavor']} loads in a new process, but not in this one: {error}. "
            f"If a library that is already loaded here is in its way, load {name} earlier. If {system.LOADER_PATH} "
            "was set inside the program, set it before Python starts.",
        ) from None


def _require_to_meet(engine: Engine, arguments: Options, flags: Options) -> None:
    """Raises `already-loaded` unless the engine that is open meets this request."""
    with defer_forks:
        from flavorman._engines.loader.request import request_for, unmet_by_open_engine
    if unmet := unmet_by_open_engine(engine, request_for(engine.name, arguments, flags)):
        raise FlavormanError(
            "already-loaded",
            f"{engine.name} {engine.version} {engine.flavor} is already loaded in this process, but {unmet}. A "
            "process can hold only one build of an engine, so make the stricter request first.",
        )


def _sendable(host: object) -> "Host | str | None":
    """Validates the `host` argument, and returns it in a form that can be sent to the helper."""
    if host is None or isinstance(host, str):
        return host and "".join(host)
    if isinstance(host, os.PathLike):
        return recorded.absolute(os.fsdecode(host))
    from flavorman._ground.model.host import Host

    if not isinstance(host, Host):
        raise FlavormanError("bad-profile", f"A host is a Host, a path or a short form, not {host!r}.")
    return host
