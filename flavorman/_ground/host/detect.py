"""Puts the facts about this machine together."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType
from typing import Any, NamedTuple

from flavorman._ground.accelerators.cuda.places import is_jetson
from flavorman._ground.accelerators.kernel_cards import kernel_cards
from flavorman._ground.accelerators.protocol import Accelerator, ProbeResult, SearchPath
from flavorman._ground.accelerators.registry import ACCELERATORS
from flavorman._ground.base import export_note, probes, recorded, settings, system_libraries
from flavorman._ground.base.children.launch import Child
from flavorman._ground.base.deadline import Deadline
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.binary.library import read_library
from flavorman._ground.host.loaded import LoadedLibraries
from flavorman._ground.host.loader_watch import watch_loading
from flavorman._ground.host.systems import facts
from flavorman._ground.model.host import ARCH_SPELLINGS, ApiDevice, Device, Host, KernelCard
from flavorman._ground.model.machine import Machine
from flavorman._ground.model.process import ProcessState
from flavorman._ground.system import system

# These hold until something that a receipt watches changes.
_LASTING_PROBLEMS = ("no-device", "gpus-hidden", "rosetta", "driver-unusable", "wrong-override")


class LocatedLibraries(NamedTuple):
    paths: dict[str, str | None]  # by soname; None if it is missing
    mapped: list[str]


class Detection(NamedTuple):
    host: Host
    loaded: LoadedLibraries = LoadedLibraries([])
    found_by_loader: frozenset[str] = frozenset()
    copies_of_packages: frozenset[str] = frozenset()
    allows_executable_stack: bool = False
    with_libraries: bool = True  # the accelerators' were looked for
    # Files that an engine would not find by name, and that are opened before it. Drivers are by accelerator.
    # The others are by soname: those that conda's Python finds, or that are on a loader path that was set late.
    hidden_drivers: Mapping[str, list[str]] = MappingProxyType({})
    hidden_libraries: Mapping[str, str] = MappingProxyType({})
    kernel_cards: tuple[KernelCard, ...] = ()
    # As in `ProbeResult`, for all the accelerators together.
    chosen: tuple[Device, ...] = ()
    not_to_be_started: tuple[Device, ...] = ()
    held_for_drivers: tuple[str, ...] = ()
    stand_ins: tuple[tuple[Device, ApiDevice], ...] = ()

    def machine(self) -> Machine:
        """Returns it as any code is judged against it, with what the user's settings add."""
        return Machine(
            self.host,
            found_by_loader=self.found_by_loader,
            copies_of_packages=self.copies_of_packages,
            allows_executable_stack=self.allows_executable_stack,
            allows_integrated=settings.integrated_gpu(),
            kernel_cards=self.kernel_cards,
        )

    def with_stand_ins_for(self, refused: Collection[Device]) -> "Detection":
        """Adds each of these cards as its next driver shows it."""
        new = [other for device, other in self.stand_ins if device in refused and other not in self.host.devices]
        chosen = [*self.chosen, *new] if self.chosen else []
        return self._replace(host=replace(self.host, devices=[*self.host.devices, *new]), chosen=tuple(chosen))


def detect_machine(
    process: ProcessState,
    also_look_for: Iterable[str] = (),
    with_libraries: bool = True,
    only: Collection[str] | None = None,
) -> Detection:
    """`only` names the accelerators that are of interest; by default, all are."""
    accelerators, since = _with_their_dependencies(only), probes.earliest()
    host, loaded = _bare_platform(), LoadedLibraries(process.mapped)
    search = _search_path(process, loaded, kernel_cards() if host.os == "linux" and accelerators else [])
    sonames = [*_common_libraries(host), *also_look_for]
    probed: dict[str, ProbeResult] = {}
    with _start_locating(sonames) as child:  # it works meanwhile
        for accelerator in accelerators:
            recorded.watch(accelerator.detector.watches(host.os))
            deadline = Deadline(settings.probe_timeout())
            probed[accelerator.name] = accelerator.detector.probe(host, search, deadline)
            host = probed[accelerator.name].host
        host, copies_of_packages = (
            _with_accelerators_libraries(host, search, accelerators) if with_libraries else (host, frozenset())
        )
        located = _finish_locating(child)
    watch_loading([path for each in probed.values() for path in each.mapped] + located.mapped, sonames, since)
    if _may_pass(host) or len(located.paths) < len(set(sonames)):
        recorded.forbid_receipt()

    host = _with_system_libraries(host, located, loaded)
    found = {soname: path for soname, path in located.paths.items() if path}
    known_to_all = {"", *facts.loader_path(), *search.standard_folders, *facts.system_library_folders()}
    tunables = system.loader_variables_at_start().get("GLIBC_TUNABLES", "")
    return Detection(
        host,
        loaded,
        found_by_loader=frozenset(found),
        copies_of_packages=copies_of_packages,
        allows_executable_stack="glibc.rtld.execstack=2" in tunables.split(":"),
        with_libraries=with_libraries,
        hidden_drivers={name: each.preload for name, each in probed.items()},
        hidden_libraries={soname: path for soname, path in found.items() if os.path.dirname(path) not in known_to_all},
        kernel_cards=tuple(search.kernel_cards),
        chosen=tuple(device for each in probed.values() for device in each.chosen),
        not_to_be_started=tuple(device for each in probed.values() for device in each.not_to_be_started),
        held_for_drivers=tuple(soname for each in probed.values() for soname in each.held),
        stand_ins=tuple(pair for each in probed.values() for pair in each.stand_ins),
    )


def detect_platform() -> Host:
    """Describes this machine with no driver, GPUs or accelerators' libraries."""
    host = _bare_platform()
    with _start_locating(_common_libraries(host)) as child:
        return _with_system_libraries(host, _finish_locating(child), LoadedLibraries([]))


def _with_their_dependencies(names: Collection[str] | None) -> list[Accelerator]:
    named = [each for each in ACCELERATORS if names is None or each.name in names]
    needed = {name for each in named for name in each.detector.depends_on()}
    return [each for each in ACCELERATORS if each in named or each.name in needed]


def _bare_platform() -> Host:
    machine = facts.machine().lower()
    host = Host(
        os=system.NAME,
        arch=ARCH_SPELLINGS.get(machine, machine),
        os_version=facts.os_version(),
        libc=facts.libc(),
        cpu_features=facts.cpu_features(),
    )
    return replace(host, jetson=is_jetson(host))


def _search_path(process: ProcessState, loaded: LoadedLibraries, cards: list[KernelCard]) -> SearchPath:
    def callers_copies(mapped: Sequence[str]) -> tuple[dict[str, str], str]:
        sonames = loaded.other_copies_of(mapped)
        files = loaded.with_what_they_need(sonames)
        return files, loaded.about_holding([files[soname] for soname in sonames if soname in files])

    # What a parent's flavorman put on the loader path is its own cache, and no part of the machine.
    handed_down = export_note.all_folders()
    on_path = dict.fromkeys([*facts.loader_path(), *settings.paths(system.LOADER_PATH)])
    return SearchPath(
        process.import_folders,
        process.python_prefix,
        loader_path=[folder for folder in on_path if folder not in handed_down],
        standard_folders=facts.standard_folders(),
        callers_copies=callers_copies,
        kernel_cards=cards,
    )


def _common_libraries(host: Host) -> list[str]:
    common = system_libraries.COMMON[host.os]
    return [soname for soname in common if system_libraries.ONLY_ON.get(soname, host.arch) == host.arch]


def _start_locating(sonames: list[str]) -> Child[Any]:
    at_start, handed_down = facts.loader_path(), export_note.all_folders()
    set_late = [folder for folder in settings.paths(system.LOADER_PATH) if folder not in {*at_start, *handed_down}]
    for folder in set_late:
        recorded.names_in(folder, starting=sonames)
    own_path = os.pathsep.join(folder for folder in at_start if folder not in handed_down)
    order = sonames, set_late + facts.system_library_folders()
    return Child("flavorman._ground.host.locate_child", order, {system.LOADER_PATH: own_path} if handed_down else {})


def _finish_locating(child: Child[Any]) -> LocatedLibraries:
    """A library that crashes or hangs the child, and those after it, count as not asked about."""
    messages = list(child.messages(Deadline(settings.probe_timeout())))
    if not messages and not child.timed_out:
        raise child.never_started()
    return LocatedLibraries(*messages[-1]) if messages else LocatedLibraries({}, [])


def _may_pass(host: Host) -> bool:
    """A wrong library in front of a driver that works stays as it is."""
    problems = [problem for problem in host.problems if problem.code not in _LASTING_PROBLEMS]
    return any(problem.code not in ("stub-driver", "driver-mismatch") or not host.gpus for problem in problems)


def _with_system_libraries(host: Host, located: LocatedLibraries, loaded: LoadedLibraries) -> Host:
    """A copy that the process has already loaded is the one that an engine will get."""
    cpp_library = located.paths.get(system_libraries.CPP_LIBRARY)
    if system_libraries.CPP_LIBRARY in located.paths:
        cpp_library = loaded.path_of(system_libraries.CPP_LIBRARY) or cpp_library
    try:
        glibcxx = read_library(cpp_library).defines_glibcxx if cpp_library else None
    except FlavormanError:
        glibcxx = None
    missing = [soname for soname, path in located.paths.items() if not path and not loaded.path_of(soname)]
    return replace(host, glibcxx=glibcxx, missing_libraries=missing)


def _with_accelerators_libraries(
    host: Host, search: SearchPath, accelerators: list[Accelerator]
) -> tuple[Host, frozenset[str]]:
    """Also returns the copies that this Python's packages use. They come first, so that a later import works."""
    libraries = []
    folders_of_packages: set[str] = set()
    for accelerator in accelerators:
        folders = accelerator.detector.library_folders(search)
        libraries += accelerator.detector.find_libraries(folders.of_packages + folders.others, host)
        folders_of_packages.update(map(os.path.realpath, folders.of_packages))
    of_packages = [library.path for library in libraries if os.path.dirname(library.path) in folders_of_packages]
    return replace(host, libraries=libraries), frozenset(of_packages)
