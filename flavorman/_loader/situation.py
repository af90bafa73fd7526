"""One request for one engine on one machine, resolved."""

import os
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

from flavorman._accelerators import registry
from flavorman._base import log, settings
from flavorman._catalogue.find import Offer
from flavorman._catalogue.registration import Registration, registration_of
from flavorman._host.detect import Detection, detect_machine
from flavorman._host.process import this_process
from flavorman._host.profile import host_from
from flavorman._loader.custom_search import find_directly_in
from flavorman._loader.offers import offer_for
from flavorman._loader.request import request_for
from flavorman._model.host import Host
from flavorman._model.machine import Machine
from flavorman._model.options import NO_OPTIONS, Options
from flavorman._model.process import Process
from flavorman._model.request import Request, as_version, parse_bound
from flavorman._resolver.resolve import Outcome, resolve

GivenHost = Host | str | os.PathLike[str] | None


class Situation(NamedTuple):
    request: Request
    offer: Offer
    process: Process
    detection: Detection
    outcome: Outcome
    is_this_machine: bool

    @property
    def name(self) -> str:
        return self.request.name

    @property
    def host(self) -> Host:
        return self.detection.host


def assess_here(
    name: str,
    arguments: Options = NO_OPTIONS,
    flags: Options = NO_OPTIONS,
    host: GivenHost = None,
    for_its_package: bool = False,
) -> Situation:
    """Assesses a request that this process makes, with no helper."""
    request, process = request_for(name, arguments, flags), this_process()
    return assess(request, registration_of(request.name, process.import_folders, for_its_package), process, host)


def assess(
    request: Request, registration: Registration, process: Process, host: GivenHost = None, download: bool = True
) -> Situation:
    offer = offer_for(request, registration, download)
    if host is None:
        return situation_of(request, offer, process, detect_for([offer], process, _accelerators_for(request, offer)))
    return situation_of(request, offer, process, Detection(host_from(host)))._replace(is_this_machine=False)


def detect_for(offers: Iterable[Offer], process: Process, only: set[str] | None = None) -> Detection:
    """Detects this machine, and asks it for each library that these engines' runtimes could supply."""
    sonames = {soname for offer in offers for runtime in offer.manifest.runtimes for soname in runtime.sonames}
    return detect_machine(process, sorted(soname for soname in sonames if not registry.kind_of(soname)), only=only)


def _accelerators_for(request: Request, offer: Offer) -> set[str] | None:
    """A custom build may be for any."""
    is_custom = request.override or find_directly_in(settings.paths("LIBRARY_PATH"), offer.manifest)
    hidden = offer.manifest.hides.accelerators if offer.manifest.hides else set()
    return None if is_custom else (offer.manifest.accelerators or {"cuda"}) | hidden


def situation_of(request: Request, offer: Offer, process: Process, detection: Detection) -> Situation:
    host, manifest = detection.host, offer.manifest
    machine = Machine(
        host,
        found_by_loader=detection.found_by_loader,
        loaded_copy=partial(detection.loaded.copy_of, host=host, runtimes=manifest.runtimes),
        more_copies=tuple(detection.loaded.neighbours(host, manifest.runtimes)),
        copies_of_packages=detection.copies_of_packages,
        allows_executable_stack=detection.allows_executable_stack,
        allows_integrated=settings.integrated_gpu(),
        prefers_runtimes=manifest.is_lock,
    )
    outcome = resolve(machine, manifest, request)
    if package := as_version(offer.registration.package_version):
        bound = parse_bound(package.public, f"the installed {request.name} package")
        matching_it = resolve(machine, manifest, request._replace(bounds=(*request.bounds, bound)))
        outcome = matching_it if matching_it.ranked else outcome
    log.info("%s on %s: in rank, %s", request.name, host, [str(verdict.build) for verdict in outcome.ranked])
    return Situation(request, offer, process, detection, outcome, is_this_machine=True)
