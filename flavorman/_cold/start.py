"""What `load` and `fetch` do in the caller when no receipt serves."""

import os
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from flavorman import _receipt, _stamps
from flavorman._base import documents, recorded
from flavorman._base.codes import ErrorCode
from flavorman._base.errors import FallbackWarning, FlavormanError, keeps_changing
from flavorman._base.hooks import own_hooks_of
from flavorman._base.stderr import OnProgress
from flavorman._binding.tables import symbols_in, without
from flavorman._catalogue.registration import registration_of
from flavorman._cold import receipt_writer
from flavorman._cold.helper import ask_helper
from flavorman._cold.like_start import LikeStart
from flavorman._cold.messages import BindMore, Bound, Fetch, Fetched, Load, Planned, Preload, Supplied
from flavorman._cold.start_lock import one_start_at_a_time
from flavorman._forks import defer_forks
from flavorman._host.process import this_process
from flavorman._model.options import GivenOptions, Options, options_of
from flavorman._model.plan import Binding, Preloading
from flavorman._opening import Engine, global_rivals, open_engine, open_engines, opening_lock
from flavorman._system import system

if TYPE_CHECKING:
    from flavorman._model.host import Host
    from flavorman._stamps import ProcessView

_MOST_ATTEMPTS = 10


def load(
    name: str,
    arguments: GivenOptions,
    flags: GivenOptions,
    download: bool,
    like: LikeStart,
    progress: OnProgress | None,
    is_command: bool,
) -> bool:
    """Leaves a build that meets the request in `open_engines`. Returns whether this call opened it.

    `like` has the process as the warm start saw it, and as the next one will: before any of this module's imports.
    """
    variables, mapped, folder = like.view
    manifests: dict[str, bytes] = {}
    changed: list[str] = []
    held_globally: list[str] = []
    for _ in range(_MOST_ATTEMPTS):
        if name in open_engines:
            break
        seen = _first_observations()
        # Outside the engine's lock, since an entry point may import a package that calls `load` itself.
        with defer_forks, recorded.recording(seen):
            options = options_of(*arguments), options_of(*flags)
            process = this_process(mapped)._replace(global_libraries=tuple(held_globally))
            # A program's hooks may read its state. A command has none, and must not run a package that calls `load`.
            registration = registration_of(name, process.import_folders, in_this_process=not is_command)
        manifests = manifests or _documents_of(options)
        job = Load(name, *options, registration, process, download, manifests)
        with one_start_at_a_time(name):
            if name in open_engines:
                break
            at_launch = dict(os.environ), mapped, system.working_folder()
            planned = ask_helper(job, Planned, seen, _callable(progress), like.hand_over(seen))
            if _is_unchanged(at_launch, planned.observations):
                view = variables, mapped, folder
                receipt_writer.write(like.keys, view, planned.plan, planned.plan["leases"], planned.observations)
            with defer_forks, opening_lock():
                if name in open_engines:
                    break
                # An import may have loaded a library meanwhile, which the trial then did not start from.
                mapped_now = system.mapped_libraries()
                changed = planned.observations.changed_files()
                rivals = global_rivals(planned.plan)
                held_globally += rivals
                if not changed and not rivals and not _has_loaded_more(planned, mapped, mapped_now):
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
    name = str(name).strip().lower()
    with defer_forks:
        process = this_process()
        options, host = options_of(*arguments), _sendable(host)
        registration = registration_of(name, process.import_folders, in_this_process=True)
    read_here = _documents_of([options]) | _read_here([host], "bad-profile")
    job = Fetch(name, options, registration, process, host, read_here)
    fetched = ask_helper(job, Fetched, None, _callable(progress))
    return fetched.path, [FallbackWarning(code, message) for code, message in fetched.warnings]


def bind_more(engine: Engine, declarations: object, like: LikeStart) -> Binding:
    if not isinstance(declarations, str):
        raise FlavormanError("bad-setting", f"The declarations given for {engine.name} must be text.")
    seen = _first_observations()
    with recorded.recording(seen):
        recorded.stamp(engine.path)
    with defer_forks:
        macros_for = own_hooks_of(engine._plan["binding"]["hooks"]).macros
    text = "".join([macros_for(declarations) if macros_for else "", declarations])
    bound = ask_helper(BindMore(engine.name, engine._plan["binding"]["c_source"], text), Bound, seen)
    binding = engine._plan["binding"] | {"tables": bound.tables, "signatures": bound.signatures}
    with defer_forks:
        draft = Engine(engine._plan | {"binding": binding})
    absent = set()
    for symbol in symbols_in(bound.tables):
        try:
            getattr(draft.lib, symbol)
        except (draft.ffi.error, NotImplementedError):
            absent.add(symbol)
    binding["tables"] = without(bound.tables, absent)
    receipt_writer.write(like.keys, like.view, binding, [], bound.observations)
    return binding


def plan_preloading(package: str, download: bool, like: LikeStart) -> Preloading:
    seen = _first_observations()
    with defer_forks:
        job = Preload(package, this_process(like.view[1]), download)
    supplied = ask_helper(job, Supplied, seen, answers=like.hand_over(seen))
    receipt_writer.write(like.keys, like.view, supplied.plan, supplied.plan["leases"], supplied.observations)
    return supplied.plan


def _callable(progress: OnProgress | None) -> OnProgress | None:
    if progress is not None and not callable(progress):
        raise FlavormanError("bad-setting", f"progress must be a function of (file, done, total), not {progress!r}.")
    return progress


def _documents_of(options: Sequence[Options]) -> dict[str, bytes]:
    manifests, locks = [each.manifest for each in options], [each.lock for each in options]
    return _read_here(manifests, "bad-manifest") | _read_here(locks, "bad-lock")


def _read_here(paths: Iterable[object], code: ErrorCode) -> dict[str, bytes]:
    """Reads the documents that a helper cannot, such as /dev/stdin."""
    ours = [path for path in paths if isinstance(path, str) and documents.names_a_descriptor(path)]
    return {path: documents.read_bytes(path, code) for path in ours}


def _first_observations() -> recorded.Observations:
    """Begins with flavorman itself, and the settings that it and the loader take."""
    seen = recorded.Observations()
    with recorded.recording(seen):
        recorded.stamp(os.path.join(os.path.dirname(_receipt.__file__), "__init__.py"))
        recorded.stamp(sys.executable or "")
        recorded.watch([("variables", start) for start in ("FLAVORMAN_", *system.LOADER_VARIABLES)])
    return seen


def _is_unchanged(at_launch: "ProcessView", seen: recorded.Observations) -> bool:
    """Tells whether what the helper inherited is still so; another thread may have changed it."""
    now = dict(os.environ), at_launch[1], system.working_folder()
    watches = recorded.by_kind(seen.watches)
    return _stamps.process_state(watches, at_launch) == _stamps.process_state(watches, now)


def _has_loaded_more(planned: Planned, before: list[str], now: list[str]) -> bool:
    new = [path for path in now if path not in before and path not in planned.mapped_by_trial]
    return bool(_stamps.watched_libraries(recorded.by_kind(planned.observations.watches), new))


def _open(planned: Planned) -> None:
    try:
        open_engine(planned.plan)
    except OSError as error:
        summary = planned.plan["summary"]
        name = summary["name"]
        raise FlavormanError(
            "load-failed",
            f"{name} {summary['version']} {summary['flavor']} loads in a fresh process, but not in this one: "
            f"{error}. If a library that is already loaded here is in its way, load {name} earlier. If "
            f"{system.LOADER_PATH} was set inside the program, set it before Python starts.",
        ) from None


def _require_to_meet(engine: Engine, arguments: Options, flags: Options) -> None:
    with defer_forks:
        from flavorman._loader.request import request_for, unmet_by_open_engine
    if unmet := unmet_by_open_engine(engine, request_for(engine.name, arguments, flags)):
        raise FlavormanError(
            "already-loaded",
            f"{engine.name} {engine.version} {engine.flavor} is already loaded in this process, but {unmet}. A "
            "process can hold only one build of an engine, so make the stricter request first.",
        )


def _sendable(host: object) -> "Host | str | None":
    if host is None or isinstance(host, str):
        return host and "".join(host)
    if isinstance(host, os.PathLike):
        return recorded.absolute(os.fsdecode(host))
    from flavorman._model.host import Host

    if not isinstance(host, Host):
        raise FlavormanError("bad-profile", f"A host is a Host, a path or a short form, not {host!r}.")
    return host
