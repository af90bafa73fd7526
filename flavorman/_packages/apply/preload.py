"""Finds, and if necessary fetches, the CUDA libraries that an installed package needs and would not find."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

from flavorman._ground import open_library
from flavorman._ground.accelerators import registry
from flavorman._ground.accelerators.cuda import libraries, wheels
from flavorman._ground.base import recorded, settings, words
from flavorman._ground.base.children.launch import Child
from flavorman._ground.base.codes import WarningCode
from flavorman._ground.base.deadline import Deadline
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.base.versions import major
from flavorman._ground.fit.judge import CompatibilityChecker
from flavorman._ground.host.detect import Detection, detect_machine
from flavorman._ground.host.loaded import soname_of
from flavorman._ground.host.systems import facts
from flavorman._ground.libraries.load_order import LoadOrder
from flavorman._ground.manifests.runtimes import shipped_runtimes
from flavorman._ground.model.host import HostLibrary
from flavorman._ground.model.process import ProcessState
from flavorman._ground.model.requirements import Need, Requirements
from flavorman._ground.model.steps import Lease, Variables
from flavorman._ground.store.cache.cache import require_executable
from flavorman._ground.store.cache.links import fits_on_a_search_path
from flavorman._ground.store.fetcher import Fetcher
from flavorman._ground.system import system
from flavorman._packages.apply.preload_steps import PreloadSteps
from flavorman._packages.facts.environment import Environment
from flavorman._packages.facts.installed import list_environment, with_facts_read
from flavorman._packages.facts.targets import targets_for
from flavorman._packages.families import interest, torch
from flavorman._packages.families.package import Package, variants_of
from flavorman._packages.judge.assessment import Assessment
from flavorman._packages.judge.judge import Judgement
from flavorman._packages.model.findings import Effect
from flavorman._packages.model.inventory import Inventory, Markers

_FIXED_BY_PRELOADING = ("needs-preload", "missing-library", "library-shadowed", "ptx-jit")


class _Supplied(NamedTuple):
    """The libraries to preload, with the cache leases and the variables that they need."""

    paths: dict[str, str]  # by soname
    leases: list[Lease]
    variables: dict[str, str]


def preloading_for(name: str, environment: Environment, process: ProcessState, fetcher: Fetcher) -> PreloadSteps:
    """Returns the steps that give a package its libraries in this process, after trying them in a child."""
    detection = detect_machine(process, with_libraries=False, only=["cuda"])
    starts = [start for each in registry.ACCELERATORS for start in each.libraries.file_name_prefixes(detection.host.os)]
    loaded = {soname_of(path): path for path in detection.loaded.starting_with(starts)}
    target = replace(targets_for(environment, {None: detection})[0], loaded=loaded)
    listed = list_environment(environment)
    named = [each.name for each in interest.distributions_named(name, listed, environment.executable)]
    inventory = with_facts_read(_relevant_inventory(named, listed, target.markers))
    packages = [Package(inventory.by_name[each], inventory) for each in named]
    packages += interest.gpu_dependencies_of(packages[0], target.markers)
    package = max(packages, key=lambda each: (bool(each.primary_libraries), bool(each.project.ignores_wheels)))
    assessment = Judgement(inventory, target).of(package.name)

    warnings = _cpu_fallback_warnings(assessment, bool(detection.host.gpus))
    wanted = _lacking_libraries(assessment, loaded)
    supplied = _Supplied({soname: path for soname, path in wanted.items() if path}, [], {})
    required = assessment.linking.links if assessment.linking else {}
    lacks_a_required_library = any(soname in required and not wanted[soname] for soname in wanted)
    if lacks_a_required_library and assessment.covered and not warnings:
        supplied = _supply_from_outside(assessment, process, fetcher)
    unsuited = assessment.needs.unsuited() if assessment.needs else {}
    for soname, why in unsuited.items():
        if soname in loaded:
            message = f"{package} gets {loaded[soname]}, which {why}, since this process has already loaded that."
            warnings.append(("library-shadowed", f"{message} Call preload before whatever loads it."))

    order = LoadOrder(supplied.paths, {}, detection.loaded, facts.loader_path(), is_custom=False)
    if assessment.code and assessment.covered:
        order.preload += detection.hidden_drivers.get(assessment.code.accelerator, [])
    for soname in supplied.paths:
        order.add(soname)
    _try_opening(package, order, detection)
    variables: Variables = {name: value for name, value in supplied.variables.items() if not recorded.variable(name)}
    return PreloadSteps(paths=order.preload, variables=variables, leases=supplied.leases, warnings=warnings)


def folders_first(paths: Iterable[str], loader_path: str | None) -> str:
    """Returns the loader path with these libraries' folders in front."""
    folders = [folder for folder in map(os.path.dirname, paths) if not facts.is_standard(folder)]
    if unfit := [folder for folder in folders if not fits_on_a_search_path(folder)]:
        message = f"{system.LOADER_PATH} cannot hold {unfit[0]}, whose name has a colon or a semicolon."
        raise FlavormanError("bad-setting", f"{message} Rename that folder, or call flavorman.preload.")
    return os.pathsep.join(dict.fromkeys([*folders, *(loader_path.split(os.pathsep) if loader_path else [])]))


def _relevant_inventory(names: list[str], listed: Inventory, markers: Markers) -> Inventory:
    """Returns the inventory with only the distributions that matter to these packages.

    The others are left out, since a receipt must watch every library that is read.
    """
    kept = {torch.NAME, *(each.name for each in listed if wheels.is_nvidia_wheel(each.name))}
    for package in (Package(listed.by_name[name], listed) for name in names):
        kept.update(each.name for each in (package.distribution, *package.parts, *variants_of(package.project, listed)))
        required = listed.required_by(package.distribution, markers) if not package.binaries else []
        kept.update(each.name for each in required)
    return replace(listed, by_name={each.name: each for each in listed if each.name in kept})


def _cpu_fallback_warnings(assessment: Assessment, has_gpus: bool) -> list[tuple[WarningCode, str]]:
    """Returns a warning if no library could put the package on a GPU."""
    findings = [
        finding
        for finding in assessment.findings
        if finding.code not in _FIXED_BY_PRELOADING
        and (finding.effect in (Effect.NO_GPU, Effect.DAMAGED) or finding.code == "cpu-build")
    ]
    if not findings or not has_gpus:
        return []
    why = " ".join(finding.message for finding in findings)
    return [("cpu-fallback", f"{assessment.package} cannot use the GPU. {why} `flavorman check` gives the fix.")]


def _lacking_libraries(assessment: Assessment, loaded: dict[str, str]) -> dict[str, str | None]:
    """Returns, by soname, each library that the package would not find or would get an unsuitable copy of.

    The value is the path of the installed copy if that is suitable, and otherwise None.
    """
    if not (assessment.linking and assessment.needs and assessment.primary_library):
        return {}
    linking, needs, wanted = assessment.linking, assessment.needs, {}
    for link in linking.links.values():
        if (
            registry.is_vendor_library(link.soname)
            and link.soname not in loaded
            and not (link.path and needs.is_suitable(link))
        ):
            is_good = linking.binary_at(link.installed) and needs.is_suitable(link._replace(path=link.installed))
            wanted[link.soname] = link.installed if is_good else None
    if wanted:
        for soname in assessment.package.opened_later(assessment.package.project.may_open, assessment.primary_library):
            copy = linking.installed_copy(soname)
            wanted.setdefault(soname, copy if linking.binary_at(copy) else None)
    return wanted


def _supply_from_outside(assessment: Assessment, process: ProcessState, fetcher: Fetcher) -> _Supplied:
    """Supplies all of a package's vendor libraries from the machine or from flavorman's runtimes.

    They are supplied together, since toolkits cannot be mixed.
    """
    assert assessment.code and assessment.linking and assessment.needs and assessment.primary_library
    package, links = assessment.package, assessment.linking.links
    own = {binary.path for binary in package.binaries}
    sonames = [
        name
        for name, link in links.items()
        if registry.is_vendor_library(name) and link.needed_by in own and link.path not in own
    ]
    sonames += [
        name
        for name in package.opened_later(package.project.may_open, assessment.primary_library)
        if libraries.kind_of(name) == "toolkit"
    ]
    detection, runtimes = detect_machine(process, only=["cuda"]), shipped_runtimes().runtimes
    refused = {
        os.path.realpath(links[soname].path or links[soname].installed or "") for soname in assessment.needs.unsuited()
    }
    host = replace(
        detection.host,
        libraries=[each for each in detection.host.libraries if os.path.realpath(each.path) not in refused],
    )
    host = replace(host, gpus=[gpu for gpu in host.gpus if gpu in assessment.covered])
    machine = Detection(host).machine()
    machine = machine._replace(loaded_copy=lambda soname: detection.loaded.copy_of(soname, host, runtimes))
    # The package's code has already been judged. Only its toolkit's major counts, as packages work with older minors.
    code = assessment.code._replace(
        toolkit=str(major(assessment.code.toolkit or "12")), machine_code=(), portable_code=()
    )
    needs = tuple(Need(soname, assessment.needs.specifier_for(soname)) for soname in sonames)
    requirements = Requirements(platform="any", needs=needs, gpu_code=(code,))
    compatibility = CompatibilityChecker(machine, runtimes).check(requirements)
    if compatibility.incompatibilities:
        why = " ".join(map(str, compatibility.incompatibilities))
        raise FlavormanError("unavailable", f"The libraries that {package} needs could not be downloaded. {why}")

    supply = compatibility.supply
    entries = fetcher.into_cache(package.project.name, f"libraries for {package.name}", supply.runtimes)
    on_the_machine = {name: copy.path for name, copy in supply.providers.items() if isinstance(copy, HostLibrary)}
    supplied = _Supplied(on_the_machine, [], {})
    for runtime in supply.runtimes:
        entry = entries[runtime]
        require_executable(os.path.dirname(entry.folder))
        fetcher.cache.watch(entry)
        supplied.paths.update(zip(runtime.sonames, map(entry.path, runtime.provides), strict=True))
        supplied.leases.append((entry.folder, fetcher.cache.is_own(entry)))
        supplied.variables.update({name: value.replace("{root}", entry.root) for name, value in runtime.env.items()})
    return supplied._replace(paths={name: path for name, path in supplied.paths.items() if name in supply.providers})


def _try_opening(package: Package, order: LoadOrder, detection: Detection) -> None:
    """Opens the libraries in a child process first, since a bad library can kill the process that opens it."""
    if not order.preload:
        return
    paths = [*detection.loaded.with_dependencies(order.from_process).values(), *order.preload]
    deadline, last = Deadline(settings.trial_timeout(sum(map(os.path.getsize, paths)))), ""
    with Child(_open_all, paths) as child:
        for message in child.messages(deadline):
            if message is None:
                return
            last = message
        ending = "hung" if child.timed_out else child.ending()
        message = (
            f"The process that tested the libraries for {package} {ending} while opening {last}.{child.quoted_output()}"
        )
    raise FlavormanError("load-failed", f"{message} `flavorman check {package.name}` may say more.")


def _open_all(paths: list[str], send: Callable[[str | None], None]) -> None:
    for path in paths:
        send(path)
        try:
            open_library(path)
        except OSError as error:
            raise SystemExit(words.cause(error)) from None
    send(None)
