"""Detects this machine: its platform, its GPU drivers and devices, and its libraries."""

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

# These problems last until something that a receipt watches changes.
_LASTING_PROBLEMS = ("no-device", "gpus-hidden", "rosetta", "driver-unusable", "wrong-override", "unknown-gpu")


class LocatedLibraries(NamedTuple):
    """The system libraries that the loader found in a child, and the files that the child mapped."""

    paths: dict[str, str | None]  # by soname; None if it is missing
    mapped: list[str]


class Detection(NamedTuple):
    """A detected host, with the facts that only a live process can supply."""

    host: Host
    loaded: LoadedLibraries = LoadedLibraries([])
    found_by_loader: frozenset[str] = frozenset()
    copies_of_packages: frozenset[str] = frozenset()
    allows_executable_stack: bool = False
    with_libraries: bool = True  # whether the accelerators' libraries were looked for
    # The files that an engine would not find by name, and that are therefore opened before it. Drivers are by
    # accelerator. Other libraries are by soname: those that conda's Python finds, or that are on a loader path that was
    # set after the process started.
    hidden_drivers: Mapping[str, list[str]] = MappingProxyType({})
    hidden_libraries: Mapping[str, str] = MappingProxyType({})
    kernel_cards: tuple[KernelCard, ...] = ()
    # As in `ProbeResult`, for all the accelerators together.
    chosen: tuple[Device, ...] = ()
    not_to_be_started: tuple[Device, ...] = ()
    held_for_drivers: tuple[str, ...] = ()
    stand_ins: tuple[tuple[Device, ApiDevice], ...] = ()

    def machine(self) -> Machine:
        """Returns the `Machine` that code is checked against, which adds the user's settings."""
        return Machine(
            self.host,
            found_by_loader=self.found_by_loader,
            copies_of_packages=self.copies_of_packages,
            allows_executable_stack=self.allows_executable_stack,
            allows_integrated=settings.integrated_gpu(),
            kernel_cards=self.kernel_cards,
        )

    def with_stand_ins_for(self, refused: Collection[Device]) -> "Detection":
        """Returns a detection that also has each of these refused cards as another driver shows it."""
        new = [other for device, other in self.stand_ins if device in refused and other not in self.host.devices]
        chosen = [*self.chosen, *new] if self.chosen else []
        return self._replace(host=replace(self.host, devices=[*self.host.devices, *new]), chosen=tuple(chosen))


def detect_machine(
    process: ProcessState,
    also_look_for: Iterable[str] = (),
    with_libraries: bool = True,
    only: Collection[str] | None = None,
) -> Detection:
    """Detects this machine as the given process sees it. `only` names the accelerators to probe; by default, all."""
    accelerators, since = _with_their_dependencies(only), probes.earliest()
    host, loaded = _bare_platform(), LoadedLibraries(process.mapped)
    search = _search_path(process, loaded, kernel_cards() if host.os == "linux" and accelerators else [])
    sonames = [*_common_libraries(host), *also_look_for]
    probed: dict[str, ProbeResult] = {}
    with _start_locating(sonames) as child:  # the child works while the drivers are probed
        for accelerator in accelerators:
            recorded.watch(accelerator.detector.watches(host.os))
            deadline = Deadline(settings.probe_timeout())
            probed[accelerator.name] = accelerator.detector.probe(host, search, deadline)
            host = probed[accelerator.name].host
        copies_of_packages: frozenset[str] = frozenset()
        if with_libraries:
            host, copies_of_packages = _with_accelerators_libraries(host, search, accelerators)
        located = _finish_locating(child)
    watch_loading([path for each in probed.values() for path in each.mapped] + located.mapped, sonames, since)
    if _has_temporary_problem(host) or len(located.paths) < len(set(sonames)):
        recorded.forbid_receipt()

    host = _with_system_libraries(host, located, loaded)
    found = {soname: path for soname, path in located.paths.items() if path}
    searched_anyway = {"", *facts.loader_path(), *search.standard_folders, *facts.system_library_folders()}
    tunables = system.loader_variables_at_start().get("GLIBC_TUNABLES", "")
    return Detection(
        host,
        loaded,
        found_by_loader=frozenset(found),
        copies_of_packages=copies_of_packages,
        allows_executable_stack="glibc.rtld.execstack=2" in tunables.split(":"),
        with_libraries=with_libraries,
        hidden_drivers={name: each.preload for name, each in probed.items()},
        hidden_libraries={
            soname: path for soname, path in found.items() if os.path.dirname(path) not in searched_anyway
        },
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
        files = loaded.with_dependencies(sonames)
        return files, loaded.describe_conflicts([files[soname] for soname in sonames if soname in files])

    # The folders that a parent's flavorman put on the loader path are in its cache, and are not part of the machine.
    added_by_parent = export_note.all_folders()
    on_path = dict.fromkeys([*facts.loader_path(), *settings.paths(system.LOADER_PATH)])
    return SearchPath(
        process.import_folders,
        process.python_prefix,
        loader_path=[folder for folder in on_path if folder not in added_by_parent],
        standard_folders=facts.standard_folders(),
        callers_copies=callers_copies,
        kernel_cards=cards,
    )


def _common_libraries(host: Host) -> list[str]:
    common = system_libraries.COMMON[host.os]
    return [soname for soname in common if system_libraries.ONLY_ON.get(soname, host.arch) == host.arch]


def _start_locating(sonames: list[str]) -> Child[Any]:
    """Starts a child that asks the loader for each of these libraries."""
    at_start, added_by_parent = facts.loader_path(), export_note.all_folders()
    set_late = [folder for folder in settings.paths(system.LOADER_PATH) if folder not in {*at_start, *added_by_parent}]
    for folder in set_late:
        recorded.names_in(folder, starting=sonames)
    own_path = os.pathsep.join(folder for folder in at_start if folder not in added_by_parent)
    task = sonames, set_late + facts.system_library_folders()
    return Child("flavorman._ground.host.locate_child", task, {system.LOADER_PATH: own_path} if added_by_parent else {})


def _finish_locating(child: Child[Any]) -> LocatedLibraries:
    """Returns the child's last report.

    A library that crashes or hangs the child, and those after it, are treated as if they had not been looked for.
    """
    messages = list(child.messages(Deadline(settings.probe_timeout())))
    if not messages and not child.timed_out:
        raise child.never_started()
    return LocatedLibraries(*messages[-1]) if messages else LocatedLibraries({}, [])


def _has_temporary_problem(host: Host) -> bool:
    """Returns whether the host has a problem that may go away with no change that a receipt would see.

    A wrong library in front of a driver that works is not such a problem.
    """
    problems = [problem for problem in host.problems if problem.code not in _LASTING_PROBLEMS]
    return any(problem.code not in ("stub-driver", "driver-mismatch") or not host.gpus for problem in problems)


def _with_system_libraries(host: Host, located: LocatedLibraries, loaded: LoadedLibraries) -> Host:
    """Adds the version of libstdc++ and the missing system libraries to the host.

    A copy that the process has already loaded takes precedence, since that is the copy that an engine will get.
    """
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
    """Adds the accelerators' libraries to the host, and also returns the paths of those that Python packages use.

    The packages' copies are listed first, so that importing such a package later still works.
    """
    libraries = []
    folders_of_packages: set[str] = set()
    for accelerator in accelerators:
        folders = accelerator.detector.library_folders(search)
        libraries += accelerator.detector.find_libraries(folders.of_packages + folders.others, host)
        folders_of_packages.update(map(os.path.realpath, folders.of_packages))
    of_packages = [library.path for library in libraries if os.path.dirname(library.path) in folders_of_packages]
    return replace(host, libraries=libraries), frozenset(of_packages)
