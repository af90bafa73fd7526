"""Makes a target of this machine, or of one that is named. Nothing of this machine goes into another's."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache

from flavorman._ground.accelerators import registry
from flavorman._ground.accelerators.protocol import SearchPath
from flavorman._ground.base import recorded
from flavorman._ground.host.detect import Detection, detect_machine
from flavorman._ground.host.process import this_process
from flavorman._ground.host.profile import host_from
from flavorman._ground.host.systems import facts
from flavorman._ground.model.host import GivenHost
from flavorman._packages.facts import images
from flavorman._packages.facts.binaries import binary_of_the_machine
from flavorman._packages.facts.environment import Environment
from flavorman._packages.families.rules import projects
from flavorman._packages.model.distribution import Binary
from flavorman._packages.model.target import Target

# By the name that each was given under, which is None for this machine.
Machines = Mapping[str | None, Detection]

_CONDAS_FOLDERS = ("lib", "Library/bin", "bin")


def machines_named(hosts: Sequence[GivenHost]) -> Machines:
    """No host means this machine."""
    machines: dict[str | None, Detection] = {}
    for host in hosts or [None]:
        if host is None:  # each package's own libraries are found by their links
            machines[None] = detect_machine(this_process(), with_libraries=False)
        else:
            detection = Detection(host_from(host))
            machines[os.fspath(host) if isinstance(host, os.PathLike) else str(host)] = detection
    return machines


def targets_for(environment: Environment, machines: Machines) -> list[Target]:
    read = cache(binary_of_the_machine)
    return [_target(environment, name, detection, read) for name, detection in machines.items()]


def _target(
    environment: Environment, name: str | None, detection: Detection, read: Callable[[str], Binary | None]
) -> Target:
    own_folders = tuple(os.path.join(folder, "") for folder in (environment.prefix, *environment.import_folders))

    def read_if_the_environments(path: str) -> Binary | None:
        if environment.image:
            return read(images.as_it_is_there(environment.image, path))
        return read(path) if os.path.normpath(path).startswith(own_folders) else None

    variables = {
        project.chosen_by: recorded.variable(project.chosen_by) for project in projects().values() if project.chosen_by
    }
    condas = [os.path.join(environment.prefix, *folder.split("/")) for folder in _CONDAS_FOLDERS]
    target = Target(
        detection.machine(),
        environment.version,
        name,
        pythons_folders=condas if environment.is_conda else (),
        binary_at=read_if_the_environments,
        variables={variable: value for variable, value in variables.items() if value},
    )
    if environment.image:  # an image brings its own system, and takes only the driver from its machine
        host = replace(target.host, libc=None, glibcxx=None, libraries=[], missing_libraries=[])
        folders = images.library_folders(environment.image)
        return replace(target, machine=target.machine._replace(host=host), system_folders=folders)
    if name is not None:
        return target
    system = [*facts.standard_folders(), *facts.system_library_folders()]
    search = SearchPath([], environment.prefix, [], system)
    toolkits = [folder for each in registry.ACCELERATORS for folder in each.detector.library_folders(search).others]
    return replace(
        target, loader_path=facts.loader_path(), system_folders=system, toolkit_folders=toolkits, binary_at=read
    )
