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
    load_order: LoadOrder
    warnings: list[FallbackWarning]
    held_globally: list[str]  # the caller's libraries whose functions take the place of the build's own


def opening_of(
    candidate: Candidate, compatibility: Compatibility, entries: Entries, context: LoadContext
) -> OpeningSteps:
    """Works out the libraries and variables that open a candidate."""
    load_order = _load_order(candidate, compatibility, entries, context)
    linked, more_libraries = set(load_order.files), candidate.more_libraries(entries)
    plugin_loader = _plugin_loader(candidate.library(entries), load_order, context)
    patterns = tuple(own_hooks_of(context.known_engine.registration.hooks).functions_also_in)
    more_libraries += sorted(path for path in linked if matches(os.path.basename(path), patterns))
    for path in more_libraries:
        load_order.add_file(path, is_preloaded=False)
    left_to_the_loader = {*load_order.from_system, *filter(system_libraries.is_base, load_order.linked)}
    left_to_the_loader -= {*load_order.from_process, *load_order.providers}
    variables, warnings = variables_to_set(candidate, compatibility, entries, context)
    rivals = rivals_of(candidate.library(entries), load_order) if system.NAME == "linux" else {}
    held_globally = [path for path in rivals if path in context.process.global_libraries]
    opening = Opening(
        variables=variables,
        system_libraries=[
            path for soname, path in context.detection.hidden_libraries.items() if soname in left_to_the_loader
        ],
        preload=load_order.preload,
        library=candidate.library(entries),
        # Except on Windows, a library's handle also finds the functions of those that it links to.
        more_libraries=[
            path for path in more_libraries if system.NAME == "windows" or os.path.realpath(path) not in linked
        ],
        plugin_loader=plugin_loader,
        from_process=[
            path for name, path in load_order.from_process.items() if not system_libraries.is_part_of_libc(name)
        ],
        rivals={path: function for path, function in rivals.items() if path not in held_globally},
        programs=candidate.programs(entries),
    )
    warnings += _about_late_choice(variables, candidate, compatibility)
    if held_globally:
        recorded.forbid_receipt()  # another process may have the same libraries, and not globally
        warnings.append(FallbackWarning("library-shadowed", about_global_rivals(held_globally, load_order)))
    deleted = context.process.deleted
    warnings += _about_shadowed(load_order, candidate, deleted) + _about_deleted(load_order, candidate, deleted)
    return OpeningSteps(opening, load_order, warnings, held_globally)


def _load_order(
    candidate: Candidate, compatibility: Compatibility, entries: Entries, context: LoadContext
) -> LoadOrder:
    """Orders the candidate's dependencies, so that each is loaded before the libraries that need it."""
    providers = {}
    for soname, provider in compatibility.supply.providers.items():
        if isinstance(provider, HostLibrary):
            providers[soname] = provider.path
        elif provider in entries:
            providers |= dict(zip(provider.sonames, map(entries[provider].path, provider.provides), strict=True))
    bundled = _libraries_in(candidate.own_entry(entries))
    load_order = LoadOrder(
        providers, bundled, context.detection.loaded, facts.loader_path(), is_custom=not candidate.build
    )

    if compatibility.gpu_code:
        for driver in context.detection.hidden_drivers.get(compatibility.gpu_code.accelerator, []):
            if not load_order.loaded.path_of(os.path.basename(driver)):
                load_order.preload.append(driver)
    for soname in compatibility.supply.providers:
        load_order.add(soname)
    load_order.add_file(candidate.library(entries), is_preloaded=False)
    for need in needs_of(compatibility.requirements, compatibility.gpu_code):
        if need.soname not in bundled:
            load_order.add(need.soname)
    return load_order


def _libraries_in(entry: Entry | None) -> dict[str, str]:
    if not entry:
        return {}
    members = filter(is_library, [*entry.files, *entry.links])
    return {system_libraries.comparable(os.path.basename(member)): entry.path(member) for member in members}


def _about_shadowed(load_order: LoadOrder, candidate: Candidate, deleted: list[str]) -> list[FallbackWarning]:
    """Returns a warning if a library that is already loaded takes the place of one that the build brings.

    The system's common libraries get no warning. They keep their interface, so the trial is proof enough for them.
    """
    differing = {
        soname: path
        for soname, path in held_in_place_of_its_own(load_order).items()
        if path not in deleted and not system_libraries.how_to_get(soname)
    }
    if not differing or candidate.source == PROCESS:
        return []
    message = (
        f"{words.capitalised(candidate.label)} does not get its own {words.join(differing)}. It loaded that way in a "
        "test process, but it may give wrong results or crash. "
        f"{load_order.loaded.describe_conflicts(list(differing.values()))}"
    )
    return [FallbackWarning("library-shadowed", message)]


def about_global_rivals(paths: list[str], load_order: LoadOrder) -> str:
    """Explains that these libraries, which were opened with RTLD_GLOBAL, override the engine's functions."""
    held = "; and ".join(f"{path}, {load_order.loaded.who_loaded(path)}" for path in paths[:3])
    return (
        f"This process has loaded {held}. That was opened with RTLD_GLOBAL, so its functions take the place of the "
        f"engine's own. {LoadFirst()}"
    )


def _about_late_choice(
    variables: Variables, candidate: Candidate, compatibility: Compatibility
) -> list[FallbackWarning]:
    """Returns a warning if an engine was loaded before flavorman could hide the devices that it refused.

    An engine reads its list of devices once, and a copy that is already loaded may have done so.
    """
    lists = {name: value for name, value in variables.items() if name.endswith(CHOOSES_DEVICES)}
    late = [f"{name}={value}" for name, value in lists.items() if value != recorded.variable(name)]
    if candidate.source != PROCESS or not late or not compatibility.refused:
        return []
    message = (
        f"{words.capitalised(candidate.label)} was loaded before flavorman could keep it from "
        f"{words.join(compatibility.refused)}. If it has listed its devices already, it will use that too, and may "
        f"crash. Call flavorman.load first, or set {words.join(late)} before Python starts."
    )
    return [FallbackWarning("variable-ignored", message)]


def held_in_place_of_its_own(load_order: LoadOrder) -> dict[str, str]:
    """Returns, by soname, the loaded libraries that differ from the copies that the build brings."""
    held = {soname: load_order.from_process[soname] for soname in load_order.shadowed}
    return {soname: path for soname, path in held.items() if not _is_same_content(load_order.shadowed[soname], path)}


def _about_deleted(load_order: LoadOrder, candidate: Candidate, deleted: list[str]) -> list[FallbackWarning]:
    """Returns a warning if the build will use a loaded library whose file has been deleted or replaced."""
    untried = [
        path
        for soname, path in load_order.from_process.items()
        if path in deleted and not system_libraries.is_base(soname) and not system_libraries.how_to_get(soname)
    ]
    if not untried:
        return []
    recorded.forbid_receipt()  # another process may have loaded the file that is there now
    message = (
        f"{words.capitalised(candidate.label)} gets {words.join(untried)} as this process loaded it. That has been "
        f"deleted or replaced since, so the engine could not be tested with it. {LoadFirst()}"
    )
    return [FallbackWarning("library-shadowed", message)]


def _is_same_content(path: str, other: str) -> bool:
    import filecmp

    try:
        return filecmp.cmp(path, other, shallow=False)
    except OSError:
        return False


def variables_to_set(
    candidate: Candidate, compatibility: Compatibility, entries: Entries, context: LoadContext
) -> EngineVariables:
    """Returns the variables that the candidate, its runtimes and its hooks need set before it is opened."""
    artifacts: list[tuple[Artifact, Entry | None]] = [
        (each, entries.get(each)) for each in compatibility.supply.runtimes
    ]
    artifacts += [(candidate.similar_build, candidate.own_entry(entries))] if candidate.similar_build else []
    adjust = own_hooks_of(context.known_engine.registration.hooks).settings
    return variables_of(
        artifacts, adjust(compatibility, context.host) if adjust else {}, context.request.inherited.variables
    )


def _plugin_loader(library: str, load_order: LoadOrder, context: LoadContext) -> tuple[str, str] | None:
    """Returns the C function and the folder for loading plugins, if the library does not link to all of its plugins."""
    registration = context.known_engine.registration
    plugins = plugins_beside(library, registration.plugins) if registration.plugin_loader else []
    if registration.plugin_loader and any(os.path.realpath(path) not in load_order.files for path in plugins):
        return registration.plugin_loader, os.path.dirname(plugins[0])
    return None
