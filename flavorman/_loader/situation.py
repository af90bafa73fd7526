"""One request for one engine on one machine, resolved."""

import importlib.metadata
import logging
import os
import re
from dataclasses import dataclass, replace

from packaging.version import InvalidVersion, Version

import flavorman
from flavorman._accelerators.cuda.libraries import is_cuda_family
from flavorman._base import settings
from flavorman._catalogue.find import Offer, find_engine
from flavorman._engines.hooks import hook
from flavorman._host.detect import Detection, detect_host
from flavorman._host.profile import host_from
from flavorman._loader.ask import Ask, gather
from flavorman._loader.receipt_writer import witness
from flavorman._loader.recipe import Wishes, Witness
from flavorman._model.host import Host
from flavorman._model.request import Request, parse_bound
from flavorman._resolver.resolve import Outcome, resolve
from flavorman._warm import NO_WISHES

_log = logging.getLogger("flavorman")


@dataclass(frozen=True)
class Situation:
    ask: Ask
    offer: Offer
    detection: Detection
    outcome: Outcome
    package_version: Version | None  # of the engine's own Python package, where that bears on the choice
    witnesses: list[Witness]

    @property
    def host(self) -> Host:
        return self.detection.host


def assess(
    name: str,
    arguments: Wishes = NO_WISHES,
    flags: Wishes = NO_WISHES,
    host: "Host | str | os.PathLike[str] | None" = None,
    for_its_package: bool = False,
) -> Situation:
    ask = gather(name, arguments, flags)
    offer = find_engine(ask.name, ask.manifest)
    return situation_of(ask, offer, None if host is None else Detection(host_from(host), None, []), for_its_package)


def situation_of(
    ask: Ask, offer: Offer, detection: Detection | None = None, for_its_package: bool = False
) -> Situation:
    # The machine is taken to have every library outside the CUDA family, unless it is asked about it.
    on_offer = {soname for runtime in offer.manifest.runtimes for soname in runtime.sonames}
    detection = detection or detect_host(sorted(soname for soname in on_offer if not is_cuda_family(soname)))
    consulted = [flavorman.__file__, *offer.consulted, *settings.import_folders(), *detection.consulted]
    witnesses = [witness(path) for path in dict.fromkeys(consulted)]

    shares_the_copy = hook(offer.hooks, "package_reads_variable", False)
    package = installed_version(offer) if for_its_package or shares_the_copy else None
    outcome = resolve(detection.host, offer.manifest, ask.request)
    if package and (matched := resolve(detection.host, offer.manifest, _pinned(ask, package))).ranked:
        outcome = matched
    _log.info("%s on %s: in rank, %s", ask.name, detection.host, [str(v.build) for v in outcome.ranked])
    return Situation(ask, offer, detection, outcome, package, witnesses)


def _pinned(ask: Ask, version: Version) -> Request:
    bound = parse_bound(version.public, f"the installed {ask.name} package")
    return replace(ask.request, bounds=(*ask.request.bounds, bound))


def installed_version(offer: Offer) -> Version | None:
    package = hook(offer.hooks, "package")
    flavors = re.compile(rf"{re.escape(package or '')}(-(cpu|gpu|native|mkl|cu[0-9]+(mkl)?))?")
    for distribution in importlib.metadata.distributions() if package else ():
        try:
            if flavors.fullmatch((distribution.metadata["Name"] or "").lower().replace("_", "-")):
                return Version(distribution.version)
        except (InvalidVersion, KeyError, OSError, TypeError, UnicodeError):
            continue
    return None
