"""Checks each of a manifest's builds against the machine and the request, and ranks those that can run."""

from dataclasses import dataclass, replace
from typing import NamedTuple, get_args

from packaging.version import Version

from flavorman._engines.model.request import Request, flavors_meant
from flavorman._ground.accelerators import cards, registry
from flavorman._ground.accelerators.protocol import Accelerator
from flavorman._ground.base import words
from flavorman._ground.base.codes import ReasonCode
from flavorman._ground.base.versions import parts
from flavorman._ground.fit.judge import (
    CPU,
    GPU_INCOMPATIBILITIES,
    AcceleratorOptions,
    Compatibility,
    CompatibilityChecker,
    accelerator_options,
)
from flavorman._ground.fit.platform_rules import is_for_this_platform
from flavorman._ground.model.fit import Coverage, Incompatibility
from flavorman._ground.model.fixes import AllowCpu, ForceFlavor, PinVersion, UpgradeFlavorman, WidenSpecifier
from flavorman._ground.model.host import Device, Host
from flavorman._ground.model.machine import Machine, nothing_loaded
from flavorman._ground.model.manifest import Artifact, Build, Manifest

_ORDER_OF_REASONS = {code: position for position, code in enumerate(get_args(ReasonCode))}


@dataclass(frozen=True)
class JudgedBuild(Compatibility):
    """A build together with its compatibility with the machine and the request."""

    build: Build

    @property
    def artifacts(self) -> list[Artifact]:
        return [self.build, *self.supply.runtimes]


class RankedBuilds(NamedTuple):
    """The result of `resolve`: a manifest's builds, ranked or rejected, with the inputs that decided that."""

    checker: CompatibilityChecker
    manifest: Manifest
    request: Request
    accelerators: list[Accelerator]  # the accelerators that the engine has builds for, or CUDA if it has none
    forced: set[str]  # the flavors that the request's forced flavor refers to
    ranked: list[JudgedBuild]  # best first
    rejected: list[JudgedBuild]  # in the manifest's order
    displaced: JudgedBuild | None = None  # the build that would win if the process had loaded no libraries
    with_a_network: "RankedBuilds | None" = None  # the ranking with a network, if the best build is unavailable

    @property
    def host(self) -> Host:
        return self.checker.machine.host

    @property
    def cards(self) -> list[Device]:
        """Lists the cards that a build's accelerator could drive, and that the user chose or that are worth using."""
        machine = self.checker.machine
        worth_using = registry.devices(self.host, self.accelerators, machine.allows_integrated)
        if not machine.chosen:
            return worth_using
        chosen = [card for card in worth_using if cards.is_among(card, machine.chosen, self.host)]
        return cards.once_each([*chosen, *machine.chosen], self.host)

    @property
    def gpu_rejections(self) -> list[JudgedBuild]:
        """Lists each rejected way of running a build on a GPU, even for builds that can run in another way."""
        return [
            JudgedBuild(**vars(way), build=judged.build)
            for judged in (*self.rejected, *self.ranked)
            for way in _ways_of(judged)
            if way.gpu_code and way.incompatibilities
        ]

    def is_forced(self, build: Build) -> bool:
        return build.flavor in self.forced and (not self._forces_the_cpu or not build.accelerators)

    def meets_the_flavor(self, build: Build) -> bool:
        return self.is_forced(build) or (self._forces_the_cpu and build.requirements.runs_on_cpu)

    def ways_for(self, build: Build) -> AcceleratorOptions:
        """Returns the accelerators through which the request lets a build run, and the devices that it has refused."""
        return self._ways_asked_for(build)._replace(refused=self.checker.machine.refusals.get(build, {}))

    def _ways_asked_for(self, build: Build) -> AcceleratorOptions:
        requirements, flavor = build.requirements, self.request.flavor
        if self._forces_the_cpu and requirements.runs_on_cpu and not self.request.gpu_required_by:
            return AcceleratorOptions([None])
        if flavor and self.is_forced(build) and requirements.gpu_code:
            named = [code for code in requirements.gpu_code if flavor.value.lower() in registry.flavor_families([code])]
            return AcceleratorOptions([*(named or requirements.gpu_code)], is_forced=True)
        if self.request.gpu_required_by and requirements.gpu_code:
            return AcceleratorOptions([*requirements.gpu_code])
        return accelerator_options(requirements)

    @property
    def _forces_the_cpu(self) -> bool:
        return bool(self.request.flavor and flavors_meant(self.request.flavor.value, [(CPU, [])]))

    def waivers_for(self, build: Build) -> frozenset[ReasonCode]:
        """Returns the kinds of incompatibility that are ignored because this build's flavor is forced."""
        if not self.is_forced(build):
            return frozenset()
        # With no GPU at all, even a forced flavor ends on the CPU, which a required GPU forbids.
        return GPU_INCOMPATIBILITIES - {"no-gpu"} if self.request.gpu_required_by else GPU_INCOMPATIBILITIES


def resolve(machine: Machine, manifest: Manifest, request: Request) -> RankedBuilds:
    """Judges every build of the manifest, and ranks those that can run."""
    names = manifest.accelerators or {"cuda"}
    accelerators = [accelerator for accelerator in registry.ACCELERATORS if accelerator.name in names]
    checker, forced = CompatibilityChecker(machine, manifest.runtimes), _forced(machine, manifest, request)
    ranked_builds = RankedBuilds(checker, manifest, request, accelerators, forced, [], [])
    judged_builds = [_judge_build(build, ranked_builds) for build in manifest.builds]
    accepted = [judged for judged in judged_builds if not judged.incompatibilities]
    # The sort is stable even when reversed, so the manifest's order breaks ties.
    accepted.sort(key=lambda judged: rank_of(judged, machine.host), reverse=True)
    ranked_builds = ranked_builds._replace(
        ranked=accepted, rejected=[judged for judged in judged_builds if judged.incompatibilities]
    )

    if accepted and any(judged.supply.loaded_refusals for judged in judged_builds):
        fresh = resolve(machine._replace(loaded_copy=nothing_loaded), manifest, request).ranked
        if fresh and fresh[0].build is not accepted[0].build:
            return ranked_builds._replace(displaced=judged_builds[manifest.builds.index(fresh[0].build)])
    return ranked_builds


def _forced(machine: Machine, manifest: Manifest, request: Request) -> set[str]:
    """Returns the flavors that the request forces, if it forces any."""
    if not request.flavor:
        return set()
    # An exact name on another platform must not keep `cu12` or `mkl` from meaning a build here.
    here = [build for build in manifest.builds if is_for_this_platform(build.requirements, machine.host)]
    return flavors_among(request.flavor.value, here or list(manifest.builds))


def flavors_among(asked: str, builds: list[Build]) -> set[str]:
    """Returns the flavors of these builds that a requested name refers to."""
    available = [(build.flavor, registry.flavor_families(build.requirements.gpu_code)) for build in builds]
    available += [(CPU, [])] if any(build.requirements.runs_on_cpu for build in builds) else []
    # An accelerator's name means every build for that accelerator, even if one flavor has exactly that name.
    by_accelerator = {build.flavor for build in builds if asked.strip().lower() in build.accelerators}
    return flavors_meant(asked, available) | by_accelerator


def _ways_of(judged: JudgedBuild) -> list[Compatibility]:
    """Lists the compatibility of each way in which a build could run, the best first."""
    own = Compatibility(**{name: value for name, value in vars(judged).items() if name != "build"})
    return [own, *judged.others]


def _judge_build(build: Build, ranked_builds: RankedBuilds) -> JudgedBuild:
    """Checks one build against the machine and the request."""
    compatibility = ranked_builds.checker.check(
        build.requirements, ranked_builds.waivers_for(build), ranked_builds.ways_for(build)
    )
    with_the_request = _request_incompatibilities(build, ranked_builds)
    limit = ranked_builds.checker.machine.download_limit
    if limit and not compatibility.incompatibilities and not with_the_request and not limit.has(build):
        with_the_request = [Incompatibility("unavailable", f"It {limit.why_not}.", ())]

    def completed(way: Compatibility) -> Compatibility:
        incompatibilities = _with_future_runtimes(way, ranked_builds.manifest) + with_the_request
        incompatibilities.sort(key=lambda incompatibility: _ORDER_OF_REASONS[incompatibility.code])
        return replace(way, incompatibilities=incompatibilities)

    compatibility = replace(completed(compatibility), others=tuple(map(completed, compatibility.others)))
    return JudgedBuild(**vars(compatibility), build=build)


def _with_future_runtimes(compatibility: Compatibility, manifest: Manifest) -> list[Incompatibility]:
    """Returns the incompatibilities, with `needs-upgrade` added if a missing library is in an unreadable runtime.

    Only a later flavorman can read such a runtime. If those runtimes hold everything that is missing, upgrading is the
    whole fix, and `missing-library` is dropped.
    """
    unmet = {need.soname for need in compatibility.supply.unmet}
    runtimes = [runtime for runtime in manifest.future_runtimes if unmet.intersection(runtime.sonames)]
    if not runtimes:
        return compatibility.incompatibilities
    provided = unmet.intersection(soname for runtime in runtimes for soname in runtime.sonames)
    features = words.join(dict.fromkeys(feature for runtime in runtimes for feature in runtime.features))
    problem = f"It needs {words.join(sorted(provided))}, whose runtime requires {features}, which this flavorman lacks."
    rest = [
        incompatibility
        for incompatibility in compatibility.incompatibilities
        if incompatibility.code != "missing-library" or provided != unmet
    ]
    return [Incompatibility("needs-upgrade", problem, (UpgradeFlavorman(),)), *rest]


def _request_incompatibilities(build: Build, ranked_builds: RankedBuilds) -> list[Incompatibility]:
    """Lists the ways in which a build does not meet the request, whatever the machine is."""
    request, incompatibilities = ranked_builds.request, []
    pin = (PinVersion(ranked_builds.manifest.name, str(build.version)),)
    if limit := request.limit_excluding(build.version):
        incompatibilities.append(Incompatibility("version", f"Its version is outside {limit}.", (WidenSpecifier(),)))
    elif build.version.is_prerelease and not (request.names_a_prerelease() or ranked_builds.manifest.is_lock):
        incompatibilities.append(Incompatibility("version", "It is a pre-release, and you did not ask for one.", pin))
    if build.yanked and (limit or not (request.pins_a_version() or ranked_builds.manifest.is_lock)):
        incompatibilities.append(Incompatibility("yanked", f"It was withdrawn: {build.yanked}.", pin))
    if request.flavor and not ranked_builds.meets_the_flavor(build):
        problem = f"Its flavor is not {request.flavor.value}, which {request.flavor.set_by} forces."
        incompatibilities.append(Incompatibility("flavor", problem, (ForceFlavor(build.flavor),)))
    if request.gpu_required_by and not build.accelerators:
        problem = f"It is a CPU build, and {request.gpu_required_by} requires a GPU."
        incompatibilities.append(Incompatibility("gpu-required", problem, (AllowCpu(),)))
    return incompatibilities


class BuildRank(NamedTuple):
    """The qualities that order the builds that can run. They are compared field by field, and the greater wins."""

    fits_without_forcing: bool
    keeps_to_chosen_gpus: bool
    accelerator_tier: int
    gpus_covered: int
    avoids_rocm: bool
    gpus_with_machine_code: int
    suits_loaded_libraries: bool
    version: Version
    is_not_a_gpu_build_on_the_cpu: bool
    toolkit_suits_driver: bool
    toolkit_version: tuple[int, ...]
    cpu_features: int


# Why a build ranks lower, for each field of `BuildRank` in turn.
_WHY_RANKED_LOWER = (
    "runs only because its flavor is forced",
    "would use GPUs that you have not chosen",
    "{on_less}",
    "covers fewer GPUs",
    "uses ROCm, where CUDA covers as many GPUs",
    "has machine code for fewer GPUs",
    "is built with a {toolkit} newer than this process has loaded",
    "is an older version",
    "is a GPU build, where a plain CPU build will do",
    "is built with a {toolkit} newer than the driver's",
    "is built with an older {toolkit}",
    "uses fewer processor features",
)


def rank_of(judged: JudgedBuild, host: Host) -> BuildRank:
    code = judged.gpu_code
    is_newer_than_driver = code and registry.accelerator_of(code).rules.is_newer_than_driver(code, host)
    return BuildRank(
        fits_without_forcing=not judged.waived,
        keeps_to_chosen_gpus=judged.uses_only_chosen_devices,
        accelerator_tier=judged.tier,
        gpus_covered=len(judged.covered),
        avoids_rocm=judged.accelerator != "rocm",
        gpus_with_machine_code=list(judged.coverage.values()).count(Coverage.MACHINE_CODE),
        suits_loaded_libraries=not judged.supply.outdated,
        version=judged.build.version,
        is_not_a_gpu_build_on_the_cpu=bool(code) or not judged.build.accelerators,
        toolkit_suits_driver=not is_newer_than_driver,
        toolkit_version=parts(code.toolkit) if code and code.toolkit else (),
        cpu_features=len(judged.requirements.cpu_features),
    )


def why_ranked_lower(judged: JudgedBuild, best: JudgedBuild, host: Host) -> str:
    """Returns a phrase that says why a build which can run ranks below the best build."""
    toolkit = registry.accelerator_of(judged.gpu_code).title if judged.gpu_code else "toolkit"
    for reason, ours, theirs in zip(_WHY_RANKED_LOWER, rank_of(judged, host), rank_of(best, host), strict=True):
        if ours != theirs:
            return reason.format(toolkit=toolkit, on_less=f"uses {toolkit}" if judged.tier else "covers fewer GPUs")
    return "comes later in the manifest"
