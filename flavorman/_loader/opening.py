"""How a candidate that is on disk is opened: the libraries that go before it, and the variables that it wants."""

import filecmp
import os
import re
from typing import NamedTuple

from flavorman._base import recorded, system_libraries, words
from flavorman._base.errors import FallbackWarning
from flavorman._base.hooks import function_hook
from flavorman._host.systems import facts
from flavorman._loader.candidate import Candidate, Entries
from flavorman._loader.custom import PROCESS
from flavorman._loader.load_order import LoadOrder
from flavorman._loader.situation import Situation
from flavorman._model.fixes import LoadFirst
from flavorman._model.host import HostLibrary
from flavorman._model.plan import Opening, Variables
from flavorman._resolver.judge import Verdict
from flavorman._store.archives.selection import is_library
from flavorman._store.cache.entry import Entry

_LIST_OF_FLAGS = "_FLAGS"  # how the names end of variables such as XLA_FLAGS


class OpeningSteps(NamedTuple):
    opening: Opening
    order: LoadOrder
    warnings: list[FallbackWarning]


def opening_of(candidate: Candidate, verdict: Verdict, entries: Entries, situation: Situation) -> OpeningSteps:
    order = _load_order(candidate, verdict, entries, situation)
    left_to_the_loader = {*order.from_system, *filter(system_libraries.is_base, order.linked)}
    left_to_the_loader -= {*order.from_process, *order.providers}
    variables, warnings = _variables(candidate, verdict, entries, situation)
    opening = Opening(
        variables=variables,
        system_libraries=[
            path for soname, path in situation.detection.hidden_libraries.items() if soname in left_to_the_loader
        ],
        preload=order.preload,
        library=candidate.library(entries),
    )
    deleted = situation.process.deleted
    warnings += _about_shadowed(order, candidate, deleted) + _about_deleted(order, candidate, deleted)
    return OpeningSteps(opening, order, warnings)


def _load_order(candidate: Candidate, verdict: Verdict, entries: Entries, situation: Situation) -> LoadOrder:
    providers = {}
    for soname, provider in verdict.supply.providers.items():
        if isinstance(provider, HostLibrary):
            providers[soname] = provider.path
        elif provider in entries:
            providers |= dict(zip(provider.sonames, map(entries[provider].path, provider.provides), strict=True))
    bundled = _libraries_in(candidate.home(entries))
    order = LoadOrder(
        providers, bundled, situation.detection.loaded, facts.loader_path(), is_custom=not candidate.build
    )

    if verdict.gpu_code:
        for driver in situation.detection.hidden_drivers.get(verdict.gpu_code.accelerator, []):
            if not order.loaded.path_of(os.path.basename(driver)):
                order.preload.append(driver)
    for soname in verdict.supply.providers:
        order.add(soname)
    order.add_file(candidate.library(entries), is_preloaded=False)
    for need in verdict.requirements.needs:
        if need.soname not in bundled:
            order.add(need.soname)
    return order


def _libraries_in(entry: Entry | None) -> dict[str, str]:
    if not entry:
        return {}
    inner_paths = filter(is_library, [*entry.files, *entry.links])
    return {system_libraries.comparable(os.path.basename(inner)): entry.path(inner) for inner in inner_paths}


def _about_shadowed(order: LoadOrder, candidate: Candidate, deleted: list[str]) -> list[FallbackWarning]:
    """The system's common libraries keep their interface, so the trial is proof enough for those."""
    differing = [
        f"{order.from_process[soname]} in place of its own {soname}"
        for soname, own in order.shadowed.items()
        if order.from_process[soname] not in deleted
        and not system_libraries.how_to_get(soname)
        and not _is_same_content(own, order.from_process[soname])
    ]
    if not differing or candidate.source == PROCESS:
        return []
    message = (
        f"{words.capitalised(candidate.label)} gets {words.join(differing)}, since this process has already loaded "
        f"that. It passed its trial so, but may give wrong results or crash. {LoadFirst()}"
    )
    return [FallbackWarning("library-shadowed", message)]


def _about_deleted(order: LoadOrder, candidate: Candidate, deleted: list[str]) -> list[FallbackWarning]:
    untried = [
        path
        for soname, path in order.from_process.items()
        if path in deleted and not system_libraries.is_base(soname) and not system_libraries.how_to_get(soname)
    ]
    if not untried:
        return []
    recorded.forbid_receipt()  # another process may have loaded the file that is there now
    message = (
        f"{words.capitalised(candidate.label)} gets {words.join(untried)} as this process loaded it. That has been "
        f"deleted or replaced since, so the trial could not use it. {LoadFirst()}"
    )
    return [FallbackWarning("library-shadowed", message)]


def _is_same_content(path: str, other: str) -> bool:
    try:
        return filecmp.cmp(path, other, shallow=False)
    except OSError:
        return False


def _variables(
    candidate: Candidate, verdict: Verdict, entries: Entries, situation: Situation
) -> tuple[Variables, list[FallbackWarning]]:
    wanted: dict[str, str] = {}
    for runtime in verdict.supply.runtimes:
        wanted |= _filled_in(runtime.env, entries.get(runtime))
    wanted |= _filled_in(candidate.env, candidate.home(entries))
    # Only flavorman's own engines have this hook; another package's hooks are never imported in a helper.
    hooks = situation.offer.registration.hooks or ""
    adjust = function_hook(hooks, "_settings") if hooks.startswith("flavorman.") else None
    adjustments: dict[str, tuple[str, str]] = adjust(verdict, situation.host) if adjust else {}
    wanted |= {variable: value for variable, (value, _) in adjustments.items()}

    # What a parent set for its own build is not the user's word.
    parents = situation.request.inherited.variables
    variables: Variables = {
        name: _without_last_flag(value) if name.endswith(_LIST_OF_FLAGS) else None
        for name, value in parents.items()
        if recorded.variable(name) == value
    }
    for name, value in wanted.items():
        users = variables[name] if name in variables else recorded.variable(name)
        if not users or users.isspace():
            variables[name] = value
        elif name.endswith(_LIST_OF_FLAGS) and _can_take(users, value):
            variables[name] = f"{users} {value}"
    warnings = [FallbackWarning("engine-setting", why) for name, (_, why) in adjustments.items() if name in variables]
    return variables, warnings


def _can_take(flags: str, flag: str) -> bool:
    """Not if the user gives that flag too, or gives no flags at all: XLA then reads the value as a file's name."""
    name = flag.partition("=")[0]
    return flag.startswith("--") and flags.lstrip().startswith("--") and not re.search(rf"{re.escape(name)}\b", flags)


def _without_last_flag(flags: str) -> str | None:
    match = re.fullmatch(r'(?s)(.*?)\s+--[\w-]+(=("[^"]*"|\S*))?', flags)
    return match[1] if match else None


def _filled_in(env: dict[str, str], entry: Entry | None) -> dict[str, str]:
    if not entry:
        return {variable: value for variable, value in env.items() if "{root}" not in value}
    return {variable: value.replace("{root}", entry.root) for variable, value in env.items()}
