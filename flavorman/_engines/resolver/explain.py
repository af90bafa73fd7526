"""Explains why a build was rejected, why a GPU is idle, and why no build fits.

A fix is suggested only if it leads to a build that runs.
"""

from collections.abc import Sequence
from dataclasses import replace

from flavorman._engines.resolver.idle_cards import how_to_drive, without_a_driver
from flavorman._engines.resolver.out_of_reach import better_build, what_is_lacking
from flavorman._engines.resolver.resolve import JudgedBuild, RankedBuilds, resolve
from flavorman._ground.accelerators import cards, registry
from flavorman._ground.base import settings, words
from flavorman._ground.base.codes import ErrorCode, ReasonCode
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.fit.judge import CPU, Compatibility
from flavorman._ground.fit.platform_rules import is_for_this_platform, platform_name, platform_name_of
from flavorman._ground.model.conda import subdir_for
from flavorman._ground.model.fit import NOT_TRIED, Incompatibility, cannot_start
from flavorman._ground.model.fixes import BuildFromSource, Fix, UpgradeFlavorman, UseBuild
from flavorman._ground.model.host import Device, all_devices, problems_of, target_of
from flavorman._ground.model.manifest import Build, FutureEntry

# The cost of fixing each kind of incompatibility. Of two builds that could be made to run, messages name the one with
# the cheaper fixes.
_COST: dict[ReasonCode, int] = {
    "unavailable": 0,
    "flavor": 1,
    "version": 2,
    "missing-library": 3,
    "driver-too-old": 4,
    "libc": 6,
    "yanked": 20,
    "platform": 50,
}
_USUAL_COST = 5
_MOST_REFUSALS_REPORTED = 3


def reasons(judged: JudgedBuild, ranked_builds: RankedBuilds) -> list[Incompatibility]:
    """Returns the incompatibilities of a rejected build, with the fixes that are worth showing.

    If one incompatibility has no fix, fixing the others is useless. Their fixes are then dropped, and an alternative is
    suggested: another build, or building from source.
    """
    if judged.can_be_fixed:
        return judged.incompatibilities
    best = ranked_builds.ranked[0] if ranked_builds.ranked else None
    devices = ranked_builds.cards if judged.gpu_code else []
    instead: Fix
    if best and (best.devices or not devices):
        instead = UseBuild(str(best.build))
    else:
        instead = build_your_own(ranked_builds, devices)
    last = [incompatibility for incompatibility in judged.incompatibilities if incompatibility.fixes is None][-1]
    return [
        incompatibility._replace(fixes=(instead,) if incompatibility is last else None)
        for incompatibility in judged.incompatibilities
    ]


def needs_upgrade(entry: FutureEntry) -> Incompatibility:
    """Returns the incompatibility of a manifest entry that only a later flavorman can read."""
    problem = f"It requires {words.join(entry.features)}, which this flavorman lacks."
    return Incompatibility("needs-upgrade", problem, (UpgradeFlavorman(),))


def about_future_builds(ranked_builds: RankedBuilds) -> str:
    """Returns sentences, with a leading space, about the builds that need a later flavorman, or "" if none does."""
    entries = ranked_builds.manifest.future_builds
    if not entries:
        return ""
    features = words.join(dict.fromkeys(feature for entry in entries for feature in entry.features))
    names = words.join(list(dict.fromkeys(map(str, entries)))[:4])
    return f" This flavorman cannot judge {names}, for lack of {features}. {UpgradeFlavorman()}"


def why_left_out(compatibility: Compatibility, card: Device, ranked_builds: RankedBuilds) -> str:
    """Explains why a GPU build does not use this card, and what would use it."""
    assert compatibility.gpu_code
    accelerator, host = registry.accelerator_of(compatibility.gpu_code), ranked_builds.host
    if refused := {each: why for each, why in compatibility.refused.items() if cards.is_same_card(each, card, host)}:
        return cannot_start(refused)
    if lacking := better_build(ranked_builds, len(compatibility.covered)):
        return lacking
    device = next((each for each in compatibility.coverage if cards.is_same_card(each, card, host)), None)
    why = f"It is used through {accelerator.title}, which does not support that GPU."
    if device:
        incompatibility = accelerator.rules.why_left_out(compatibility.gpu_code, device, host)
        if incompatibility.fixes or incompatibility.code == "driver-too-old":
            return str(incompatibility)
        why = str(incompatibility)
    for other in (each for each in ranked_builds.ranked if not each.waived):
        for way in (other, *other.others):
            if way.incompatibilities or not cards.is_among(card, way.covered, host):
                continue
            if way.accelerator == accelerator.name:
                variable = accelerator.visibility_variable
                return f"{why} {other.build} can use it: start a process with only that GPU in {variable}."
            return f"{why} {other.build} can use it: force the flavor {way.accelerator}."
    fixable = [
        each for each in ranked_builds.gpu_rejections if cards.is_among(card, each.covered, host) and each.can_be_fixed
    ]
    if nearest := _nearest(fixable):
        return f"{why} {_describe_nearest(nearest)}"
    return f"{why} {build_your_own(ranked_builds, [card])}{about_future_builds(ranked_builds)}"


def why_not_its_own_api(card: Device, ranked_builds: RankedBuilds) -> str | None:
    """Explains why a card is not used through CUDA, ROCm or Metal.

    Returns None if no build is for an API that shows the card.
    """
    host = ranked_builds.host
    ways = [
        each
        for each in _for_this_platform(ranked_builds, ranked_builds.gpu_rejections)
        if each.gpu_code and each.gpu_code.accelerator != card.api
    ]
    nearest = _nearest([each for each in ways if cards.is_among(card, each.coverage, host)])
    # The card's own API may fail to show it because that API's driver has a problem.
    failing = {problem.api for problem in host.problems if problem.code != "gpus-hidden"}
    nearest = nearest or _nearest(
        [each for each in ways if each.gpu_code and not each.coverage and each.gpu_code.accelerator in failing]
    )
    return _describe_nearest(nearest) if nearest else None


def about_hidden_builds(ranked_builds: RankedBuilds) -> str | None:
    """Returns a message if the manifest or lock in use hides a build that would use more GPUs than its own builds."""
    manifest, machine = ranked_builds.manifest, ranked_builds.checker.machine._replace(download_limit=None)
    if not manifest.hides or not all_devices(machine.host):
        return None
    best = next(iter(resolve(machine, manifest.hides, ranked_builds.request).ranked), None)
    if not best or len(best.devices) <= max((len(each.devices) for each in ranked_builds.ranked), default=0):
        return None
    if manifest.is_lock:
        fix = "Run `flavorman lock` again with this machine among its --host flags."
        return f"{best.build} would use {words.join(best.covered)}, but is not in the lock {manifest.path}. {fix}"
    fix = "To add to that manifest and not replace it, write `extends = true` at the top."
    return f"{best.build} would use {words.join(best.covered)}, but {manifest.path} hides {manifest.hides.path}. {fix}"


def about_refusals(ranked_builds: RankedBuilds, excluding: Build | None = None) -> str:
    """Returns sentences about the builds that could not start a device in their trial, or "" if there are none."""
    builds_by_cause: dict[str, list[Build]] = {}
    refusals = ranked_builds.checker.machine.refusals
    for build, reasons in refusals.items():
        refused = {device: reason for device, reason in reasons.items() if reason != NOT_TRIED}
        if refused and isinstance(build, Build) and build is not excluding:
            builds_by_cause.setdefault(cannot_start(refused), []).append(build)
    reported = list(builds_by_cause.items())[:_MOST_REFUSALS_REPORTED]
    sentences = [
        f"{words.join(builds)} {'was' if len(builds) == 1 else 'were'} tried. {cause}" for cause, builds in reported
    ]
    has_given_up = any(NOT_TRIED in reasons.values() for reasons in refusals.values())
    return " ".join([*sentences, NOT_TRIED] if has_given_up else sentences)


def why_no_gpu(ranked_builds: RankedBuilds) -> str:
    """Explains why no build uses a GPU on this machine."""
    hidden = about_hidden_builds(ranked_builds)
    if hidden and (ranked_builds.manifest.is_lock or not ranked_builds.manifest.accelerators):
        return hidden
    return " ".join(filter(None, [_why_no_gpu(ranked_builds), hidden]))


def _why_no_gpu(ranked_builds: RankedBuilds) -> str:
    host, devices = ranked_builds.host, ranked_builds.cards
    if refusals := about_refusals(ranked_builds):
        return refusals + _vulkan_advice(ranked_builds)
    if lacking := better_build(ranked_builds):
        return lacking
    if not devices and (idle := without_a_driver(ranked_builds)):
        return how_to_drive(idle, ranked_builds)
    if not devices:
        failing = [each for each in ranked_builds.accelerators if problems_of(host, each.name)]
        return " ".join(accelerator.rules.why_no_device(host) for accelerator in failing or ranked_builds.accelerators)
    if usable := next((judged for judged in ranked_builds.ranked if judged.devices), None):
        return f"{usable.build} would use the GPU, but was skipped. The build-skipped warning says why."
    names = [f"{each.name} ({target_of(each)})" if each.name else target_of(each) for each in devices]
    gpus = words.join(dict.fromkeys(names))
    nearest = _nearest(_prefer_those_with_a_device(_for_this_platform(ranked_builds, ranked_builds.gpu_rejections)))
    advice = _vulkan_advice(ranked_builds) + about_future_builds(ranked_builds)
    if nearest and nearest.can_be_fixed:
        return f"No build can use {gpus} on this machine as it is set up. {_describe_nearest(nearest)}{advice}"
    advice = advice or f" {build_your_own(ranked_builds, devices)}"
    if nearest:
        return f"No build can use {gpus}. {_describe_nearest(nearest)}{advice}"
    if ranked_builds.manifest.future_builds:
        return f"No build can use {gpus}.{advice}"
    titles = words.join([each.title for each in ranked_builds.accelerators if each.rules.devices(host)], "or")
    return f"It has no {titles} build for {host.os} on {host.arch}.{advice}"


def _vulkan_advice(ranked_builds: RankedBuilds) -> str:
    """Returns advice, with a leading space, if a build could use the card once its Vulkan driver is installed."""
    if any(device.api == "vulkan" and device.kind != "software" for device in ranked_builds.host.devices):
        return ""
    ways = [each for each in ranked_builds.gpu_rejections if each.gpu_code and each.gpu_code.accelerator == "vulkan"]
    nearest = _nearest(
        [each for each in ways if [incompatibility.code for incompatibility in each.incompatibilities] == ["no-gpu"]]
    )
    if not nearest or ranked_builds.host.os == "macos":
        return ""
    in_container = " In a container, add `graphics` to NVIDIA_DRIVER_CAPABILITIES." if ranked_builds.host.gpus else ""
    return f" {nearest.build} could use it through Vulkan: install its Vulkan driver.{in_container}"


def failure(ranked_builds: RankedBuilds) -> FlavormanError:
    """Returns the error to raise when no build can run."""
    name, request = ranked_builds.manifest.name, ranked_builds.request
    if ranked_builds.with_a_network:
        best = ranked_builds.with_a_network.ranked[0]
        problem = f"This machine cannot get any build of {name} that it could use. The best is {best.build}"
        return FlavormanError("unavailable", f"{problem}, but {what_is_lacking(best, ranked_builds)}")
    code: ErrorCode = "gpu-required" if request.gpu_required_by else "no-build"
    here = _for_this_platform(ranked_builds, ranked_builds.rejected)
    asked_for = [
        each
        for each in here
        if not any(incompatibility.code in ("version", "flavor") for incompatibility in each.incompatibilities)
    ]
    if not request.gpu_required_by or (ranked_builds.cards and not asked_for):
        return FlavormanError(
            code, (_why_no_build(ranked_builds, here, asked_for) + about_future_builds(ranked_builds)).strip()
        )
    if request.flavor and asked_for and not any(judged.gpu_code for judged in asked_for):
        why = f"{request.flavor.set_by} forces the flavor {request.flavor.value}. Remove one of those two settings."
    else:
        why = why_no_gpu(ranked_builds)
    return FlavormanError(code, f"{name} cannot run on a GPU here, and {request.gpu_required_by} requires one. {why}")


def build_your_own(ranked_builds: RankedBuilds, devices: Sequence[Device]) -> Fix:
    """Returns the fix that tells the user to build the engine from source for these devices."""
    name = ranked_builds.manifest.name
    return BuildFromSource(name, tuple(dict.fromkeys(map(target_of, devices))), settings.override_variable(name))


def _why_no_build(ranked_builds: RankedBuilds, here: list[JudgedBuild], asked_for: list[JudgedBuild]) -> str:
    """Explains why no build can run.

    `here` has the builds for this platform, and `asked_for` those of them that have the requested version and flavor.
    """
    manifest, request = ranked_builds.manifest, ranked_builds.request
    if not manifest.builds:
        return "" if manifest.future_builds else f"{manifest.path} lists no builds of {manifest.name}."
    if not here:
        if manifest.is_lock:
            problem = _not_for_this_platform(ranked_builds)
            return f"In the lock {manifest.path}, {problem} Lock again with this machine's --host."
        return f"{_not_for_this_platform(ranked_builds)} {_how_to_get_one_for_this_platform(ranked_builds)}"
    if request.flavor and not ranked_builds.forced:
        flavors = list(dict.fromkeys(judged.build.flavor for judged in here))
        return (
            f"{manifest.name} has no flavor '{request.flavor.value}' (from "
            f"{request.flavor.set_by}).{_what_was_meant(request.flavor.value, flavors)} Available for this machine: "
            f"{', '.join(flavors)}."
        )
    if all(request.limit_excluding(judged.build.version) for judged in here):
        versions = sorted({judged.build.version for judged in here}, reverse=True)[:12]
        problem = f"No version of {manifest.name} meets {words.join(request.version_limits)}."
        return f"{problem} Available for this machine: {words.join(versions)}.{_where_to_get_more(ranked_builds)}"
    nearest = _nearest(asked_for or here)
    assert nearest
    advice = "" if nearest.can_be_fixed else f" {build_your_own(ranked_builds, [])}"
    return f"No build of {manifest.name} can run here. {_describe_nearest(nearest)}{advice}"


def _what_was_meant(asked: str, flavors: list[str]) -> str:
    """Returns a suggestion, with a leading space, for a flavor that does not exist.

    `gpu` is handled apart, since it is one letter from `cpu` and means the opposite.
    """
    if "gpu" in asked.lower():
        return (
            " flavorman uses a GPU whenever it can, so you need no flavor for that. To insist on one, set "
            "FLAVORMAN_REQUIRE_GPU=1."
        )
    near = words.nearest(asked, [flavor for flavor in flavors if flavor != CPU or set(CPU) <= set(asked.lower())])
    return f" Did you mean '{near}'?" if near else ""


def _how_to_get_one_for_this_platform(ranked_builds: RankedBuilds) -> str:
    """Says how to get a build for a platform that the manifest lacks.

    `flavorman update` is suggested first, if one of the manifest's packages could exist for this platform.
    """
    host, manifest, from_source = ranked_builds.host, ranked_builds.manifest, str(build_your_own(ranked_builds, []))
    # conda's Linux packages all need glibc.
    conda_has_it = subdir_for(host.os, host.arch) != "noarch" and (not host.libc or host.libc.name == "glibc")
    packages = [package for package in manifest.packages if conda_has_it or "::" not in package]
    if not packages:
        return from_source
    wanted = manifest.name + ",".join(str(limit.specifier) for limit in ranked_builds.request.version_limits)
    command = words.command(["flavorman", "update", wanted])
    update = f"Run `{command}`, which adds a build if {words.join(packages, 'or')} has one."
    return f"{update} For another machine, add its --host. Otherwise, {from_source[0].lower()}{from_source[1:]}"


def _where_to_get_more(ranked_builds: RankedBuilds) -> str:
    """Returns a sentence, with a leading space, on how to get a version that is not listed."""
    manifest, request = ranked_builds.manifest, ranked_builds.request
    wanted = manifest.name + ",".join(str(limit.specifier) for limit in request.version_limits)
    if manifest.is_lock:
        command = words.command(["flavorman", "lock", wanted, "-o", manifest.path])
        return f" That version comes from the lock. Change it with `{command}`."
    if manifest.packages:
        return f" `{words.command(['flavorman', 'update', wanted])}` adds it, if your index has it."
    return ""


def _not_for_this_platform(ranked_builds: RankedBuilds) -> str:
    host, manifest = ranked_builds.host, ranked_builds.manifest
    with_any_libc = replace(host, libc=None)
    if for_another_libc := _nearest(
        [each for each in ranked_builds.rejected if is_for_this_platform(each.requirements, with_any_libc)]
    ):
        theirs = platform_name_of(for_another_libc.requirements, with_libc=True)
        ours = platform_name(host.os, host.arch, host.libc.name if host.libc else None)
        return (
            f"{manifest.name} is built for {theirs}; this machine is {ours}. Its builds run only on a system, or in "
            "a container, with their own C library."
        )
    names = dict.fromkeys(platform_name_of(build.requirements) for build in manifest.builds)
    return f"{manifest.name} has no build for {platform_name(host.os, host.arch)}, only for {words.join(names)}."


def _for_this_platform(ranked_builds: RankedBuilds, judged_builds: list[JudgedBuild]) -> list[JudgedBuild]:
    return [judged for judged in judged_builds if is_for_this_platform(judged.requirements, ranked_builds.host)]


def _prefer_those_with_a_device(judged_builds: list[JudgedBuild]) -> list[JudgedBuild]:
    """Returns the builds whose API shows a device here, or all of the builds if there are none.

    A build for another maker's GPUs is not a near miss, however low the cost of its incompatibilities is.
    """
    return [judged for judged in judged_builds if judged.coverage] or judged_builds


def _nearest(judged_builds: list[JudgedBuild]) -> JudgedBuild | None:
    """Returns the rejected build that is closest to being able to run."""

    def distance(judged: JudgedBuild) -> tuple[bool, int]:
        cost = sum(_COST.get(incompatibility.code, _USUAL_COST) for incompatibility in _worth_reporting(judged))
        return not judged.can_be_fixed, cost + judged.build.version.is_prerelease

    # Among equals, the newest build is the one that users ask about.
    oldest_first = sorted(judged_builds, key=lambda judged: judged.build.version)
    return min(reversed(oldest_first), key=distance, default=None)


def _worth_reporting(judged: JudgedBuild) -> list[Incompatibility]:
    """Returns all incompatibilities of a build that can be fixed, and otherwise only those that have no fix."""
    return [
        incompatibility
        for incompatibility in judged.incompatibilities
        if judged.can_be_fixed or incompatibility.fixes is None
    ]


def _describe_nearest(judged: JudgedBuild) -> str:
    return f"The closest match is {judged.build}. {' '.join(map(str, _worth_reporting(judged)))}"
