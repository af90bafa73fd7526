"""Builds a `Target` for this machine or for a named one. No fact about this machine goes into another's target."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatch
from functools import cache

from flavorman._ground.accelerators import registry
from flavorman._ground.accelerators.cuda import libraries as cuda_libraries
from flavorman._ground.accelerators.protocol import SearchPath
from flavorman._ground.base import recorded
from flavorman._ground.host.detect import Detection, detect_machine
from flavorman._ground.host.process import this_process
from flavorman._ground.host.profile import host_from
from flavorman._ground.host.short_forms import with_cards_known_by_name
from flavorman._ground.host.systems import facts
from flavorman._ground.model.host import GivenHost
from flavorman._ground.model.process import ProcessState
from flavorman._packages.facts import images
from flavorman._packages.facts.binaries import read_unowned_binary
from flavorman._packages.facts.environment import Environment
from flavorman._packages.families.rules import projects
from flavorman._packages.families.toolkit_files import toolkit_files
from flavorman._packages.model.distribution import Binary
from flavorman._packages.model.target import Target

# Machines by the name that the user gave, which is None for this machine.
Machines = Mapping[str | None, Detection]

_USUAL_TOOLKITS = ("/usr/local/cuda", "/opt/cuda", "/usr")
_CONDA_FOLDERS = ("lib", "Library/bin", "bin")


def machines_named(hosts: Sequence[GivenHost], process: ProcessState | None = None) -> Machines:
    """Returns the machines that these hosts describe.

    No hosts, or None, means this machine as `process` sees it, which is by default the current process.
    """
    machines: dict[str | None, Detection] = {}
    for host in hosts or [None]:
        if host is None:  # No search for libraries is needed, since each package's are found through its links.
            machines[None] = detect_machine(process or this_process(), with_libraries=False)
        else:
            detection = Detection(with_cards_known_by_name(host_from(host)))
            machines[os.fspath(host) if isinstance(host, os.PathLike) else str(host)] = detection
    return machines


def targets_for(environment: Environment, machines: Machines) -> list[Target]:
    read = cache(read_unowned_binary)
    return [_target(environment, name, detection, read) for name, detection in machines.items()]


def _target(
    environment: Environment, name: str | None, detection: Detection, read: Callable[[str], Binary | None]
) -> Target:
    own_folders = tuple(os.path.join(folder, "") for folder in (environment.prefix, *environment.import_folders))

    def read_inside_environment(path: str) -> Binary | None:
        if environment.image:
            return read(images.resolve_in_image(environment.image, path))
        return read(path) if os.path.normpath(path).startswith(own_folders) else None

    variable_names = [
        *(each.chosen_by for each in projects().values()),
        *(each.variable[0] for each in toolkit_files().values()),
    ]
    variables = {variable: recorded.variable(variable) for variable in variable_names if variable}
    conda_folders = [os.path.join(environment.prefix, *folder.split("/")) for folder in _CONDA_FOLDERS]
    conda_roots = [environment.prefix, os.path.join(environment.prefix, "Library")] if environment.is_conda else []
    target = Target(
        detection.machine(),
        environment.version,
        name,
        pythons_folders=conda_folders if environment.is_conda else (),
        binary_at=read_inside_environment,
        has_toolkit_file=_finder_under(conda_roots),
        variables={variable: value for variable, value in variables.items() if value},
    )
    if environment.image:  # An image has its own system libraries, and uses only the machine's driver.
        host = replace(target.host, libc=None, glibcxx=None, libraries=[], missing_libraries=[])
        folders = images.library_folders(environment.image)
        roots = [images.resolve_in_image(environment.image, root) for root in (environment.prefix, *_USUAL_TOOLKITS)]
        machine = target.machine._replace(host=host)
        return replace(target, machine=machine, system_folders=folders, has_toolkit_file=_finder_under(roots))
    if name is not None:
        return target

    # The target is this machine, so its own folders can be searched too.
    system = [*facts.standard_folders(), *facts.system_library_folders()]
    search = SearchPath([], environment.prefix, [], system)
    toolkits = [folder for each in registry.ACCELERATORS for folder in each.detector.library_folders(search).others]
    roots = [*conda_roots, *_USUAL_TOOLKITS, *(cuda_libraries.installation(f"{each}/") for each in toolkits)]
    dll_folders = [environment.base_prefix, os.path.join(environment.base_prefix, "DLLs")] if os.name == "nt" else []
    return replace(
        target,
        pythons_folders=[*target.pythons_folders, *dll_folders],
        loader_path=facts.loader_path(),
        system_folders=system,
        toolkit_folders=toolkits,
        binary_at=read,
        has_toolkit_file=_finder_under(roots),
    )


def _finder_under(roots: Sequence[str]) -> Callable[[str], bool]:
    return cache(lambda pattern: any(_paths_matching(pattern, root) for root in dict.fromkeys(roots)))


def _paths_matching(pattern: str, root: str) -> list[str]:
    """Lists the paths under `root` that match a shell pattern, through reads that a receipt records."""
    paths = [root]
    for step in pattern.split("/"):
        listed = ((path, name) for path in paths for name in recorded.names_in(path, [step.partition("*")[0]]))
        paths = [os.path.join(path, name) for path, name in listed if fnmatch(name, step)]
    return paths
