"""Explains why a build was rejected, or leaves a GPU idle.

A fix is suggested only if it leads to a build that runs.
"""

from collections.abc import Sequence

from flavorman._engines.resolver.idle_cards import how_to_drive, without_a_driver
from flavorman._engines.resolver.nearest import describe_nearest, for_this_platform, nearest_of
from flavorman._engines.resolver.out_of_reach import better_build
from flavorman._engines.resolver.resolve import JudgedBuild, RankedBuilds, resolve
from flavorman._ground.accelerators import cards, registry
from flavorman._ground.base import settings, words
from flavorman._ground.fit.judge import Compatibility
from flavorman._ground.model.fit import NOT_TRIED, Incompatibility, cannot_start
from flavorman._ground.model.fixes import BuildFromSource, Fix, UpgradeFlavorman, UseBuild
from flavorman._ground.model.host import Device, all_devices, problems_of, target_of
from flavorman._ground.model.manifest import Build, FutureEntry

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
    if nearest := nearest_of(fixable):
        return f"{why} {describe_nearest(nearest)}"
    return f"{why} {build_your_own(ranked_builds, [card])}{about_future_builds(ranked_builds)}"


def why_not_its_own_api(card: Device, ranked_builds: RankedBuilds) -> str | None:
    """Explains why a card is not used through CUDA, ROCm or Metal.

    Returns None if no build is for an API that shows the card.
    """
    host = ranked_builds.host
    ways = [
        each
        for each in for_this_platform(ranked_builds, ranked_builds.gpu_rejections)
        if each.gpu_code and each.gpu_code.accelerator != card.api
    ]
    nearest = nearest_of([each for each in ways if cards.is_among(card, each.coverage, host)])
    # The card's own API may fail to show it because that API's driver has a problem.
    failing = {problem.api for problem in host.problems if problem.code != "gpus-hidden"}
    nearest = nearest or nearest_of(
        [each for each in ways if each.gpu_code and not each.coverage and each.gpu_code.accelerator in failing]
    )
    return describe_nearest(nearest) if nearest else None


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
    nearest = nearest_of(_prefer_those_with_a_device(for_this_platform(ranked_builds, ranked_builds.gpu_rejections)))
    advice = _vulkan_advice(ranked_builds) + about_future_builds(ranked_builds)
    if nearest and nearest.can_be_fixed:
        return f"No build can use {gpus} on this machine as it is set up. {describe_nearest(nearest)}{advice}"
    advice = advice or f" {build_your_own(ranked_builds, devices)}"
    if nearest:
        return f"No build can use {gpus}. {describe_nearest(nearest)}{advice}"
    if ranked_builds.manifest.future_builds:
        return f"No build can use {gpus}.{advice}"
    titles = words.join([each.title for each in ranked_builds.accelerators if each.rules.devices(host)], "or")
    return f"It has no {titles} build for {host.os} on {host.arch}.{advice}"


def _vulkan_advice(ranked_builds: RankedBuilds) -> str:
    """Returns advice, with a leading space, if a build could use the card once its Vulkan driver is installed."""
    if any(device.api == "vulkan" and device.kind != "software" for device in ranked_builds.host.devices):
        return ""
    ways = [each for each in ranked_builds.gpu_rejections if each.gpu_code and each.gpu_code.accelerator == "vulkan"]
    nearest = nearest_of(
        [each for each in ways if [incompatibility.code for incompatibility in each.incompatibilities] == ["no-gpu"]]
    )
    if not nearest or ranked_builds.host.os == "macos":
        return ""
    in_container = " In a container, add `graphics` to NVIDIA_DRIVER_CAPABILITIES." if ranked_builds.host.gpus else ""
    return f" {nearest.build} could use it through Vulkan: install its Vulkan driver.{in_container}"


def build_your_own(ranked_builds: RankedBuilds, devices: Sequence[Device]) -> Fix:
    """Returns the fix that tells the user to build the engine from source for these devices."""
    name = ranked_builds.manifest.name
    return BuildFromSource(name, tuple(dict.fromkeys(map(target_of, devices))), settings.override_variable(name))


def _prefer_those_with_a_device(judged_builds: list[JudgedBuild]) -> list[JudgedBuild]:
    """Returns the builds whose API shows a device here, or all of the builds if there are none.

    A build for another maker's GPUs is not a near miss, however low the cost of its incompatibilities is.
    """
    return [judged for judged in judged_builds if judged.coverage] or judged_builds
