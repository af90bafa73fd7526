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
_MOST_REFUSALS_TOLD = 3


def reasons(verdict: JudgedBuild, outcome: RankedBuilds) -> list[Incompatibility]:
    """Returns the incompatibilities of a rejected build, with the fixes that are worth showing.

    If one incompatibility has no fix, fixing the others is useless. Their fixes are then dropped, and an alternative is
    suggested: another build, or building from source.
    """
    if verdict.can_be_fixed:
        return verdict.incompatibilities
    best = outcome.ranked[0] if outcome.ranked else None
    devices = outcome.cards if verdict.gpu_code else []
    instead: Fix
    if best and (best.devices or not devices):
        instead = UseBuild(str(best.build))
    else:
        instead = build_your_own(outcome, devices)
    last = [incompatibility for incompatibility in verdict.incompatibilities if incompatibility.fixes is None][-1]
    return [
        incompatibility._replace(fixes=(instead,) if incompatibility is last else None)
        for incompatibility in verdict.incompatibilities
    ]


def needs_upgrade(entry: FutureEntry) -> Incompatibility:
    """Returns the incompatibility of a manifest entry that only a later flavorman can read."""
    problem = f"It requires {words.join(entry.features)}, which this flavorman lacks."
    return Incompatibility("needs-upgrade", problem, (UpgradeFlavorman(),))


def about_future_builds(outcome: RankedBuilds) -> str:
    """Returns sentences, with a leading space, about the builds that need a later flavorman, or "" if none does."""
    entries = outcome.manifest.future_builds
    if not entries:
        return ""
    features = words.join(dict.fromkeys(feature for entry in entries for feature in entry.features))
    names = words.join(list(dict.fromkeys(map(str, entries)))[:4])
    return f" This flavorman cannot judge {names}, for lack of {features}. {UpgradeFlavorman()}"


def why_left_out(verdict: Compatibility, card: Device, outcome: RankedBuilds) -> str:
    """Explains why a GPU build does not use this card, and what would use it."""
    assert verdict.gpu_code
    accelerator, host = registry.accelerator_of(verdict.gpu_code), outcome.host
    if refused := {each: why for each, why in verdict.refused.items() if cards.is_same_card(each, card, host)}:
        return cannot_start(refused)
    if lacking := better_build(outcome, len(verdict.covered)):
        return lacking
    device = next((each for each in verdict.coverage if cards.is_same_card(each, card, host)), None)
    why = f"It is used through {accelerator.title}, which does not drive that."
    if device:
        incompatibility = accelerator.rules.why_left_out(verdict.gpu_code, device, host)
        if incompatibility.fixes or incompatibility.code == "driver-too-old":
            return str(incompatibility)
        why = str(incompatibility)
    for other in (each for each in outcome.ranked if not each.waived):
        for way in (other, *other.others):
            if way.incompatibilities or not cards.is_among(card, way.covered, host):
                continue
            if way.accelerator == accelerator.name:
                variable = accelerator.visibility_variable
                return f"{why} {other.build} can use it: start a process with only that GPU in {variable}."
            return f"{why} {other.build} can use it: force the flavor {way.accelerator}."
    fixable = [
        each for each in outcome.gpu_rejections if cards.is_among(card, each.covered, host) and each.can_be_fixed
    ]
    if nearest := _nearest(fixable):
        return f"{why} {_account(nearest)}"
    return f"{why} {build_your_own(outcome, [card])}{about_future_builds(outcome)}"


def why_not_its_own_api(card: Device, outcome: RankedBuilds) -> str | None:
    """Explains why a card is not used through CUDA, ROCm or Metal.

    Returns None if no build is for an API that shows the card.
    """
    host = outcome.host
    ways = [
        each
        for each in _for_this_platform(outcome, outcome.gpu_rejections)
        if each.gpu_code and each.gpu_code.accelerator != card.api
    ]
    nearest = _nearest([each for each in ways if cards.is_among(card, each.coverage, host)])
    # The card's own API may fail to show it because that API's driver has a problem.
    failing = {problem.api for problem in host.problems if problem.code != "gpus-hidden"}
    nearest = nearest or _nearest(
        [each for each in ways if each.gpu_code and not each.coverage and each.gpu_code.accelerator in failing]
    )
    return _account(nearest) if nearest else None


def about_hidden_builds(outcome: RankedBuilds) -> str | None:
    """Returns a message if the manifest or lock in use hides a build that would use more GPUs than its own builds."""
    manifest, machine = outcome.manifest, outcome.judge.machine._replace(reach=None)
    if not manifest.hides or not all_devices(machine.host):
        return None
    best = next(iter(resolve(machine, manifest.hides, outcome.request).ranked), None)
    if not best or len(best.devices) <= max((len(each.devices) for each in outcome.ranked), default=0):
        return None
    if manifest.is_lock:
        fix = "Run `flavorman lock` again with this machine among its --host flags."
        return f"{best.build} would use {words.join(best.covered)}, but is not in the lock {manifest.path}. {fix}"
    fix = "To add to that manifest and not replace it, write `extends = true` at the top."
    return f"{best.build} would use {words.join(best.covered)}, but {manifest.path} hides {manifest.hides.path}. {fix}"


def about_refusals(outcome: RankedBuilds, but_for: Build | None = None) -> str:
    """Returns sentences about the builds that could not start a device in their trial, or "" if there are none."""
    builds_by_cause: dict[str, list[Build]] = {}
    refusals = outcome.judge.machine.refusals
    for build, reasons in refusals.items():
        refused = {device: reason for device, reason in reasons.items() if reason != NOT_TRIED}
        if refused and isinstance(build, Build) and build is not but_for:
            builds_by_cause.setdefault(cannot_start(refused), []).append(build)
    told = list(builds_by_cause.items())[:_MOST_REFUSALS_TOLD]
    sentences = [
        f"{words.join(builds)} {'was' if len(builds) == 1 else 'were'} tried. {cause}" for cause, builds in told
    ]
    has_given_up = any(NOT_TRIED in reasons.values() for reasons in refusals.values())
    return " ".join([*sentences, NOT_TRIED] if has_given_up else sentences)


def why_no_gpu(outcome: RankedBuilds) -> str:
    """Explains why no build uses a GPU on this machine."""
    hidden = about_hidden_builds(outcome)
    if hidden and (outcome.manifest.is_lock or not outcome.manifest.accelerators):
        return hidden
    return " ".join(filter(None, [_why_no_gpu(outcome), hidden]))


def _why_no_gpu(outcome: RankedBuilds) -> str:
    host, devices = outcome.host, outcome.cards
    if refusals := about_refusals(outcome):
        return refusals + _through_vulkan(outcome)
    if lacking := better_build(outcome):
        return lacking
    if not devices and (idle := without_a_driver(outcome)):
        return how_to_drive(idle, outcome)
    if not devices:
        failing = [each for each in outcome.accelerators if problems_of(host, each.name)]
        return " ".join(accelerator.rules.why_no_device(host) for accelerator in failing or outcome.accelerators)
    if usable := next((verdict for verdict in outcome.ranked if verdict.devices), None):
        return f"{usable.build} would use the GPU, but was passed over; the build-skipped warning says why."
    names = [f"{each.name} ({target_of(each)})" if each.name else target_of(each) for each in devices]
    gpus = words.join(dict.fromkeys(names))
    nearest = _nearest(_with_a_device_first(_for_this_platform(outcome, outcome.gpu_rejections)))
    advice = _through_vulkan(outcome) + about_future_builds(outcome)
    if nearest and nearest.can_be_fixed:
        return f"No build can use {gpus} as things are. {_account(nearest)}{advice}"
    advice = advice or f" {build_your_own(outcome, devices)}"
    if nearest:
        return f"No build can use {gpus}. {_account(nearest)}{advice}"
    if outcome.manifest.future_builds:
        return f"No build can use {gpus}.{advice}"
    titles = words.join([each.title for each in outcome.accelerators if each.rules.devices(host)], "or")
    return f"It has no {titles} build for {host.os} on {host.arch}.{advice}"


def _through_vulkan(outcome: RankedBuilds) -> str:
    """Returns advice, with a leading space, if a build could use the card once its Vulkan driver is installed."""
    if any(device.api == "vulkan" and device.kind != "software" for device in outcome.host.devices):
        return ""
    ways = [each for each in outcome.gpu_rejections if each.gpu_code and each.gpu_code.accelerator == "vulkan"]
    nearest = _nearest(
        [each for each in ways if [incompatibility.code for incompatibility in each.incompatibilities] == ["no-gpu"]]
    )
    if not nearest or outcome.host.os == "macos":
        return ""
    in_container = " In a container, add `graphics` to NVIDIA_DRIVER_CAPABILITIES." if outcome.host.gpus else ""
    return f" {nearest.build} could use it through Vulkan: install its Vulkan driver.{in_container}"


def failure(outcome: RankedBuilds) -> FlavormanError:
    """Returns the error to raise when no build can run."""
    name, request = outcome.manifest.name, outcome.request
    if outcome.with_a_network:
        best = outcome.with_a_network.ranked[0]
        problem = f"This machine cannot get any build of {name} that it could use. The best is {best.build}"
        return FlavormanError("unavailable", f"{problem}, but {what_is_lacking(best, outcome)}")
    code: ErrorCode = "gpu-required" if request.gpu_required_by else "no-build"
    here = _for_this_platform(outcome, outcome.rejected)
    asked_for = [
        each
        for each in here
        if not any(incompatibility.code in ("version", "flavor") for incompatibility in each.incompatibilities)
    ]
    if not request.gpu_required_by or (outcome.cards and not asked_for):
        return FlavormanError(code, (_why_no_build(outcome, here, asked_for) + about_future_builds(outcome)).strip())
    if request.flavor and asked_for and not any(verdict.gpu_code for verdict in asked_for):
        why = f"{request.flavor.set_by} forces the flavor {request.flavor.value}. Drop one of the two."
    else:
        why = why_no_gpu(outcome)
    return FlavormanError(code, f"{name} cannot run on a GPU here, and {request.gpu_required_by} requires one. {why}")


def build_your_own(outcome: RankedBuilds, devices: Sequence[Device]) -> Fix:
    """Returns the fix that tells the user to build the engine from source for these devices."""
    name = outcome.manifest.name
    return BuildFromSource(name, tuple(dict.fromkeys(map(target_of, devices))), settings.override_variable(name))


def _why_no_build(outcome: RankedBuilds, here: list[JudgedBuild], asked_for: list[JudgedBuild]) -> str:
    """Explains why no build can run.

    `here` has the builds for this platform, and `asked_for` those of them that have the requested version and flavor.
    """
    manifest, request = outcome.manifest, outcome.request
    if not manifest.builds:
        return "" if manifest.future_builds else f"{manifest.path} lists no builds of {manifest.name}."
    if not here:
        if manifest.is_lock:
            return (
                f"In the lock {manifest.path}, {_not_for_this_platform(outcome)} Lock again with this machine's --host."
            )
        return f"{_not_for_this_platform(outcome)} {_how_to_get_one_for_this_platform(outcome)}"
    if request.flavor and not outcome.forced:
        flavors = list(dict.fromkeys(verdict.build.flavor for verdict in here))
        return (
            f"{manifest.name} has no flavor '{request.flavor.value}' (from {request.flavor.set_by})."
            f"{_what_was_meant(request.flavor.value, flavors)} On offer here: {', '.join(flavors)}."
        )
    if all(request.bound_against(verdict.build.version) for verdict in here):
        versions = sorted({verdict.build.version for verdict in here}, reverse=True)[:12]
        problem = f"No version of {manifest.name} meets {words.join(request.bounds)}."
        return f"{problem} On offer here: {words.join(versions)}.{_where_to_get_more(outcome)}"
    nearest = _nearest(asked_for or here)
    assert nearest
    advice = "" if nearest.can_be_fixed else f" {build_your_own(outcome, [])}"
    return f"No build of {manifest.name} can run here. {_account(nearest)}{advice}"


def _what_was_meant(asked: str, flavors: list[str]) -> str:
    """Returns a suggestion, with a leading space, for a flavor that does not exist.

    `gpu` is handled apart, since it is one letter from `cpu` and means the opposite.
    """
    if "gpu" in asked.lower():
        return " A GPU is used wherever it can be, so drop that. To insist on one, set FLAVORMAN_REQUIRE_GPU=1."
    near = words.nearest(asked, [flavor for flavor in flavors if flavor != CPU or set(CPU) <= set(asked.lower())])
    return f" Did you mean '{near}'?" if near else ""


def _how_to_get_one_for_this_platform(outcome: RankedBuilds) -> str:
    """Says how to get a build for a platform that the manifest lacks.

    `flavorman update` is suggested first, if one of the manifest's packages could exist for this platform.
    """
    host, manifest, from_source = outcome.host, outcome.manifest, str(build_your_own(outcome, []))
    # conda's Linux packages all need glibc.
    conda_has_it = subdir_for(host.os, host.arch) != "noarch" and (not host.libc or host.libc.name == "glibc")
    packages = [package for package in manifest.packages if conda_has_it or "::" not in package]
    if not packages:
        return from_source
    wanted = manifest.name + ",".join(str(bound.specifier) for bound in outcome.request.bounds)
    command = words.command(["flavorman", "update", wanted])
    update = f"Run `{command}`, which adds a build if {words.join(packages, 'or')} has one."
    return f"{update} For another machine, add its --host. Failing that, {from_source[0].lower()}{from_source[1:]}"


def _where_to_get_more(outcome: RankedBuilds) -> str:
    """Returns a sentence, with a leading space, on how to get a version that is not listed."""
    manifest, request = outcome.manifest, outcome.request
    wanted = manifest.name + ",".join(str(bound.specifier) for bound in request.bounds)
    if manifest.is_lock:
        command = words.command(["flavorman", "lock", wanted, "-o", manifest.path])
        return f" That is the lock's; change it with `{command}`."
    if manifest.packages:
        return f" `{words.command(['flavorman', 'update', wanted])}` adds it, if your index has it."
    return ""


def _not_for_this_platform(outcome: RankedBuilds) -> str:
    host, manifest = outcome.host, outcome.manifest
    with_any_libc = replace(host, libc=None)
    if like := _nearest([each for each in outcome.rejected if is_for_this_platform(each.requirements, with_any_libc)]):
        theirs = platform_name_of(like.requirements, with_libc=True)
        ours = platform_name(host.os, host.arch, host.libc.name if host.libc else None)
        return (
            f"{manifest.name} is built for {theirs}; this machine is {ours}. Its builds run only on a system, or in "
            "a container, with their own C library."
        )
    names = dict.fromkeys(platform_name_of(build.requirements) for build in manifest.builds)
    return f"{manifest.name} has no build for {platform_name(host.os, host.arch)}, only for {words.join(names)}."


def _for_this_platform(outcome: RankedBuilds, verdicts: list[JudgedBuild]) -> list[JudgedBuild]:
    return [verdict for verdict in verdicts if is_for_this_platform(verdict.requirements, outcome.host)]


def _with_a_device_first(verdicts: list[JudgedBuild]) -> list[JudgedBuild]:
    """Returns the builds whose API shows a device here, or all of the builds if there are none.

    A build for another maker's GPUs is not a near miss, however low the cost of its incompatibilities is.
    """
    return [verdict for verdict in verdicts if verdict.coverage] or verdicts


def _nearest(verdicts: list[JudgedBuild]) -> JudgedBuild | None:
    """Returns the rejected build that is closest to being able to run."""

    def distance(verdict: JudgedBuild) -> tuple[bool, int]:
        cost = sum(_COST.get(incompatibility.code, _USUAL_COST) for incompatibility in _worth_telling(verdict))
        return not verdict.can_be_fixed, cost + verdict.build.version.is_prerelease

    # Among equals, the newest build is the one that users ask about.
    oldest_first = sorted(verdicts, key=lambda verdict: verdict.build.version)
    return min(reversed(oldest_first), key=distance, default=None)


def _worth_telling(verdict: JudgedBuild) -> list[Incompatibility]:
    """Returns all incompatibilities of a build that can be fixed, and otherwise only those that have no fix."""
    return [
        incompatibility
        for incompatibility in verdict.incompatibilities
        if verdict.can_be_fixed or incompatibility.fixes is None
    ]


def _account(verdict: JudgedBuild) -> str:
    return f"The nearest is {verdict.build}. {' '.join(map(str, _worth_telling(verdict)))}"
