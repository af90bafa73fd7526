"""Works out how to open a candidate that is on disk: which libraries to load first, and which variables to set."""

import os
from typing import NamedTuple

from flavorman._engines.hooks.reading import own_hooks_of
from flavorman._engines.loader.candidate import Candidate, Entries
from flavorman._engines.loader.context import LoadContext
from flavorman._engines.loader.custom import PROCESS, plugins_beside
from flavorman._engines.loader.rivals import rivals_of
from flavorman._engines.loader.variables import CHOOSES_DEVICES, EngineVariables, variables_of
from flavorman._engines.model.plan import Opening
from flavorman._ground.base import recorded, system_libraries, words
from flavorman._ground.base.errors import FallbackWarning
from flavorman._ground.fit.judge import Compatibility, needs_of
from flavorman._ground.host.systems import facts
from flavorman._ground.libraries.load_order import LoadOrder
from flavorman._ground.model.fixes import LoadFirst
from flavorman._ground.model.host import HostLibrary
from flavorman._ground.model.manifest import Artifact
from flavorman._ground.model.steps import Variables
from flavorman._ground.store.archives.selection import is_library, matches
from flavorman._ground.store.cache.entry import Entry
from flavorman._ground.system import system


class OpeningSteps(NamedTuple):
    """A plan's `Opening`, with the load order and the warnings that came from working it out."""

    opening: Opening
    order: LoadOrder
    warnings: list[FallbackWarning]
    held_globally: list[str]  # the caller's libraries whose functions take the place of the build's own


def opening_of(candidate: Candidate, verdict: Compatibility, entries: Entries, situation: LoadContext) -> OpeningSteps:
    """Works out the libraries and variables that open a candidate."""
    order = _load_order(candidate, verdict, entries, situation)
    linked, more_libraries = set(order.files), candidate.more_libraries(entries)
    plugin_loader = _plugin_loader(candidate.library(entries), order, situation)
    patterns = tuple(own_hooks_of(situation.offer.registration.hooks).functions_also_in)
    more_libraries += sorted(path for path in linked if matches(os.path.basename(path), patterns))
    for path in more_libraries:
        order.add_file(path, is_preloaded=False)
    left_to_the_loader = {*order.from_system, *filter(system_libraries.is_base, order.linked)}
    left_to_the_loader -= {*order.from_process, *order.providers}
    variables, warnings = variables_to_set(candidate, verdict, entries, situation)
    rivals = rivals_of(candidate.library(entries), order) if system.NAME == "linux" else {}
    held_globally = [path for path in rivals if path in situation.process.global_libraries]
    opening = Opening(
        variables=variables,
        system_libraries=[
            path for soname, path in situation.detection.hidden_libraries.items() if soname in left_to_the_loader
        ],
        preload=order.preload,
        library=candidate.library(entries),
        # Except on Windows, a library's handle also finds the functions of those that it links to.
        more_libraries=[
            path for path in more_libraries if system.NAME == "windows" or os.path.realpath(path) not in linked
        ],
        plugin_loader=plugin_loader,
        from_process=[path for name, path in order.from_process.items() if not system_libraries.is_part_of_libc(name)],
        rivals={path: function for path, function in rivals.items() if path not in held_globally},
        programs=candidate.programs(entries),
    )
    warnings += _about_late_choice(variables, candidate, verdict)
    if held_globally:
        recorded.forbid_receipt()  # another process may have the same libraries, and not globally
        warnings.append(FallbackWarning("library-shadowed", about_global_rivals(held_globally, order)))
    deleted = situation.process.deleted
    warnings += _about_shadowed(order, candidate, deleted) + _about_deleted(order, candidate, deleted)
    return OpeningSteps(opening, order, warnings, held_globally)


def _load_order(candidate: Candidate, verdict: Compatibility, entries: Entries, situation: LoadContext) -> LoadOrder:
    """Orders the candidate's dependencies, so that each is loaded before the libraries that need it."""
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
    for need in needs_of(verdict.requirements, verdict.gpu_code):
        if need.soname not in bundled:
            order.add(need.soname)
    return order


def _libraries_in(entry: Entry | None) -> dict[str, str]:
    if not entry:
        return {}
    inner_paths = filter(is_library, [*entry.files, *entry.links])
    return {system_libraries.comparable(os.path.basename(inner)): entry.path(inner) for inner in inner_paths}


def _about_shadowed(order: LoadOrder, candidate: Candidate, deleted: list[str]) -> list[FallbackWarning]:
    """Returns a warning if a library that is already loaded takes the place of one that the build brings.

    The system's common libraries get no warning. They keep their interface, so the trial is proof enough for them.
    """
    differing = {
        soname: path
        for soname, path in held_in_place_of_its_own(order).items()
        if path not in deleted and not system_libraries.how_to_get(soname)
    }
    if not differing or candidate.source == PROCESS:
        return []
    message = (
        f"{words.capitalised(candidate.label)} does not get its own {words.join(differing)}. It passed its trial so, "
        f"but may give wrong results or crash. {order.loaded.about_holding(list(differing.values()))}"
    )
    return [FallbackWarning("library-shadowed", message)]


def about_global_rivals(paths: list[str], order: LoadOrder) -> str:
    """Explains that these libraries, which were opened with RTLD_GLOBAL, override the engine's functions."""
    held = "; and ".join(f"{path}, {order.loaded.who_loaded(path)}" for path in paths[:3])
    return (
        f"This process holds {held}. That was opened with RTLD_GLOBAL, so its functions take the place of the engine's "
        f"own. {LoadFirst()}"
    )


def _about_late_choice(variables: Variables, candidate: Candidate, verdict: Compatibility) -> list[FallbackWarning]:
    """Returns a warning if an engine was loaded before flavorman could hide the devices that it refused.

    An engine reads its list of devices once, and a copy that is already loaded may have done so.
    """
    lists = {name: value for name, value in variables.items() if name.endswith(CHOOSES_DEVICES)}
    late = [f"{name}={value}" for name, value in lists.items() if value != recorded.variable(name)]
    if candidate.source != PROCESS or not late or not verdict.refused:
        return []
    message = (
        f"{words.capitalised(candidate.label)} was loaded before flavorman could keep it from "
        f"{words.join(verdict.refused)}. If it has listed its devices already, it will use that too, and may crash. "
        f"Call flavorman.load first, or set {words.join(late)} before Python starts."
    )
    return [FallbackWarning("variable-ignored", message)]


def held_in_place_of_its_own(order: LoadOrder) -> dict[str, str]:
    """Returns, by soname, the loaded libraries that differ from the copies that the build brings."""
    held = {soname: order.from_process[soname] for soname in order.shadowed}
    return {soname: path for soname, path in held.items() if not _is_same_content(order.shadowed[soname], path)}


def _about_deleted(order: LoadOrder, candidate: Candidate, deleted: list[str]) -> list[FallbackWarning]:
    """Returns a warning if the build will use a loaded library whose file has been deleted or replaced."""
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
    import filecmp

    try:
        return filecmp.cmp(path, other, shallow=False)
    except OSError:
        return False


def variables_to_set(
    candidate: Candidate, verdict: Compatibility, entries: Entries, situation: LoadContext
) -> EngineVariables:
    """Returns the variables that the candidate, its runtimes and its hooks need set before it is opened."""
    artifacts: list[tuple[Artifact, Entry | None]] = [(each, entries.get(each)) for each in verdict.supply.runtimes]
    artifacts += [(candidate.like, candidate.home(entries))] if candidate.like else []
    adjust = own_hooks_of(situation.offer.registration.hooks).settings
    return variables_of(
        artifacts, adjust(verdict, situation.host) if adjust else {}, situation.request.inherited.variables
    )


def _plugin_loader(library: str, order: LoadOrder, situation: LoadContext) -> tuple[str, str] | None:
    """Returns the C function and the folder for loading plugins, if the library does not link to all of its plugins."""
    registration = situation.offer.registration
    plugins = plugins_beside(library, registration.plugins) if registration.plugin_loader else []
    if registration.plugin_loader and any(os.path.realpath(path) not in order.files for path in plugins):
        return registration.plugin_loader, os.path.dirname(plugins[0])
    return None
