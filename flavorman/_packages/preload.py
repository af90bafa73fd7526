"""Finds, and if need be fetches, the CUDA libraries that an installed package needs and would not get."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

from flavorman._ground import open_library
from flavorman._ground.accelerators import registry
from flavorman._ground.accelerators.cuda import libraries
from flavorman._ground.base import recorded, settings, words
from flavorman._ground.base.children.launch import Child
from flavorman._ground.base.codes import WarningCode
from flavorman._ground.base.deadline import Deadline
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.base.versions import major
from flavorman._ground.fit.judge import Judge
from flavorman._ground.host.detect import Detection, detect_machine
from flavorman._ground.host.loaded import soname_of
from flavorman._ground.host.systems import facts
from flavorman._ground.libraries.load_order import LoadOrder
from flavorman._ground.manifests.runtimes import shipped_runtimes
from flavorman._ground.model.host import HostLibrary
from flavorman._ground.model.machine import Machine
from flavorman._ground.model.process import Process
from flavorman._ground.model.requirements import Need, Requirements
from flavorman._ground.model.steps import Lease, Variables
from flavorman._ground.store.cache.cache import require_executable
from flavorman._ground.store.cache.links import fits_on_a_search_path
from flavorman._ground.store.fetcher import Fetcher
from flavorman._ground.system import system
from flavorman._packages import lookup
from flavorman._packages.audit import Audit, Auditor
from flavorman._packages.change import Effect
from flavorman._packages.environment import Environment
from flavorman._packages.inventory import Inventory
from flavorman._packages.package import Package
from flavorman._packages.preload_steps import Preloading

_CURED_BY_PRELOADING = ("needs-preload", "missing-library", "library-shadowed", "ptx-jit")


class _Supplied(NamedTuple):
    paths: dict[str, str]  # by soname
    leases: list[Lease]
    variables: dict[str, str]


def preloading_for(name: str, environment: Environment, process: Process, fetcher: Fetcher) -> Preloading:
    inventory = Inventory(environment)
    packages = [Package(each, inventory) for each in lookup.distributions_named(name, inventory)]
    packages += lookup.behind(packages[0])
    package = max(packages, key=lambda each: (bool(each.with_gpu_code), bool(each.project.ignores_wheels)))
    detection = detect_machine(process, with_libraries=False, only=["cuda"])
    starts = [start for each in registry.ACCELERATORS for start in each.libraries.file_name_starts(detection.host.os)]
    loaded = {soname_of(path): path for path in detection.loaded.starting_with(starts)}
    machine = Machine(detection.host, allows_executable_stack=detection.allows_executable_stack)
    audit = Auditor(machine, True, loaded).audit(package)

    warnings = _why_in_vain(audit, bool(detection.host.gpus))
    wanted = _wanted(audit, loaded)
    supplied = _Supplied({soname: path for soname, path in wanted.items() if path}, [], {})
    required = audit.linking.links if audit.linking else {}
    if any(soname in required and not wanted[soname] for soname in wanted) and audit.covered and not warnings:
        supplied = _from_elsewhere(audit, process, fetcher)
    for soname, why in (audit.needs.unsuited() if audit.needs else {}).items():
        if soname in loaded:
            message = f"{package} gets {loaded[soname]}, which {why}, since this process has already loaded that."
            warnings.append(("library-shadowed", f"{message} Call preload before whatever loads it."))

    order = LoadOrder(supplied.paths, {}, detection.loaded, facts.loader_path(), is_custom=False)
    if audit.code and audit.covered:
        order.preload += detection.hidden_drivers.get(audit.code.accelerator, [])
    for soname in supplied.paths:
        order.add(soname)
    _try_opening(package, order, detection)
    variables: Variables = {name: value for name, value in supplied.variables.items() if not recorded.variable(name)}
    return Preloading(paths=order.preload, variables=variables, leases=supplied.leases, warnings=warnings)


def folders_first(paths: Iterable[str], loader_path: str | None) -> str:
    """Returns the loader path with these libraries' folders in front."""
    folders = [folder for folder in map(os.path.dirname, paths) if not facts.is_standard(folder)]
    if unfit := [folder for folder in folders if not fits_on_a_search_path(folder)]:
        message = f"{system.LOADER_PATH} cannot hold {unfit[0]}, whose name has a colon or a semicolon."
        raise FlavormanError("bad-setting", f"{message} Rename that folder, or call flavorman.preload.")
    return os.pathsep.join(dict.fromkeys([*folders, *(loader_path.split(os.pathsep) if loader_path else [])]))


def _why_in_vain(audit: Audit, has_gpus: bool) -> list[tuple[WarningCode, str]]:
    """Says so where no library would bring the package onto a GPU."""
    faults = [
        fault
        for fault in audit.faults
        if fault.code not in _CURED_BY_PRELOADING
        and (fault.effect in (Effect.NO_GPU, Effect.DAMAGED) or fault.code == "cpu-build")
    ]
    if not faults or not has_gpus:
        return []
    why = " ".join(fault.message for fault in faults)
    return [("cpu-fallback", f"{audit.package} cannot use the GPU. {why} `flavorman check` gives the fix.")]


def _wanted(audit: Audit, loaded: dict[str, str]) -> dict[str, str | None]:
    """By soname, each library that it would not get, or that will not do; with the installed copy, if that will."""
    if not (audit.linking and audit.needs and audit.main):
        return {}
    linking, needs, wanted = audit.linking, audit.needs, {}
    for link in linking.links.values():
        if registry.is_vendors(link.soname) and link.soname not in loaded and not (link.path and needs.will_do(link)):
            is_good = (
                link.installed
                and recorded.is_file(link.installed)
                and needs.will_do(link._replace(path=link.installed))
            )
            wanted[link.soname] = link.installed if is_good else None
    if wanted:
        for soname in audit.package.opened_later(audit.package.project.may_open, audit.main):
            copy = linking.installed_copy(soname)
            wanted.setdefault(soname, copy if copy and recorded.is_file(copy) else None)
    return wanted


def _from_elsewhere(audit: Audit, process: Process, fetcher: Fetcher) -> _Supplied:
    """Supplies all its libraries together, from the machine or from runtimes, since toolkits cannot be mixed."""
    assert audit.code and audit.linking and audit.needs and audit.main
    package, links = audit.package, audit.linking.links
    own = {binary.path for binary in package.binaries}
    sonames = [
        name
        for name, link in links.items()
        if registry.is_vendors(name) and link.needed_by in own and link.path not in own
    ]
    sonames += [
        name
        for name in package.opened_later(package.project.may_open, audit.main)
        if libraries.kind_of(name) == "toolkit"
    ]
    detection, runtimes = detect_machine(process, only=["cuda"]), shipped_runtimes().runtimes
    refused = {
        os.path.realpath(links[soname].path or links[soname].installed or "") for soname in audit.needs.unsuited()
    }
    host = replace(
        detection.host,
        libraries=[each for each in detection.host.libraries if os.path.realpath(each.path) not in refused],
    )
    host = replace(host, gpus=[gpu for gpu in host.gpus if gpu in audit.covered])
    machine = Machine(host, loaded_copy=lambda soname: detection.loaded.copy_of(soname, host, runtimes))
    # Its code has been judged. Of its toolkit only the major counts, as packages work with older minors.
    code = audit.code._replace(toolkit=str(major(audit.code.toolkit or "12")), machine_code=(), portable_code=())
    needs = tuple(Need(soname, audit.needs.specifier_for(soname)) for soname in sonames)
    verdict = Judge(machine, runtimes).verdict(Requirements(platform="any", needs=needs, gpu_code=(code,)))
    if verdict.misfits:
        why = " ".join(map(str, verdict.misfits))
        raise FlavormanError("unavailable", f"The libraries that {package} needs cannot be had. {why}")

    entries = fetcher.into_cache(package.project.name, f"libraries for {package.name}", verdict.supply.runtimes)
    supplied = _Supplied(
        {name: copy.path for name, copy in verdict.supply.providers.items() if isinstance(copy, HostLibrary)}, [], {}
    )
    for runtime in verdict.supply.runtimes:
        entry = entries[runtime]
        require_executable(os.path.dirname(entry.folder))
        fetcher.cache.watch(entry)
        supplied.paths.update(zip(runtime.sonames, map(entry.path, runtime.provides), strict=True))
        supplied.leases.append((entry.folder, fetcher.cache.is_own(entry)))
        supplied.variables.update({name: value.replace("{root}", entry.root) for name, value in runtime.env.items()})
    return supplied._replace(
        paths={name: path for name, path in supplied.paths.items() if name in verdict.supply.providers}
    )


def _try_opening(package: Package, order: LoadOrder, detection: Detection) -> None:
    """A bad library can kill the process that opens it, so a child does first."""
    if not order.preload:
        return
    paths = [*detection.loaded.with_what_they_need(order.from_process).values(), *order.preload]
    deadline, last = Deadline(settings.trial_timeout(sum(map(os.path.getsize, paths)))), ""
    with Child(_open_all, paths) as child:
        for message in child.messages(deadline):
            if message is None:
                return
            last = message
        ending = "hung" if child.timed_out else child.ending()
        message = f"A trial of the libraries for {package} {ending} while opening {last}.{child.last_words()}"
    raise FlavormanError("load-failed", f"{message} `flavorman check {package.name}` may say more.")


def _open_all(paths: list[str], send: Callable[[str | None], None]) -> None:
    for path in paths:
        send(path)
        try:
            open_library(path)
        except OSError as error:
            raise SystemExit(words.cause(error)) from None
    send(None)
