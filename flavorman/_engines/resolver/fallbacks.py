"""Makes the warnings for a build that runs, but not as well as this machine would allow."""

from flavorman._engines.resolver import explain
from flavorman._engines.resolver.idle_cards import how_to_drive, without_a_driver
from flavorman._engines.resolver.resolve import RankedBuilds
from flavorman._ground.accelerators import cards, registry
from flavorman._ground.base import words
from flavorman._ground.base.errors import FallbackWarning
from flavorman._ground.base.versions import is_dotted, older
from flavorman._ground.fit.judge import Compatibility
from flavorman._ground.fit.missing import already_loaded
from flavorman._ground.fit.supply import code_of, name_of
from flavorman._ground.model.fit import Coverage
from flavorman._ground.model.fixes import LoadFirst
from flavorman._ground.model.host import HostLibrary, problems_of
from flavorman._ground.model.machine import Copy, Machine
from flavorman._ground.model.manifest import Build
from flavorman._ground.model.requirements import GpuCode


def warnings_for(build: Build, compatibility: Compatibility, ranked_builds: RankedBuilds) -> list[FallbackWarning]:
    """Lists all warnings that go with using this build."""
    flavor = ranked_builds.request.flavor
    label = f"{ranked_builds.manifest.name} {build}"
    found = []
    if displaced := ranked_builds.displaced:
        why = already_loaded(displaced.supply.loaded_refusals)
        message = f"{label} is used in place of {displaced.build}, since {why}. {LoadFirst()}"
        found.append(FallbackWarning("build-skipped", message))
    if compatibility.waived and flavor:
        problems = " ".join(dict.fromkeys(incompatibility.problem for incompatibility in compatibility.waived))
        message = f"{label} is used only because its flavor is forced. {problems}"
        found.append(
            FallbackWarning("forced", f"{message} Drop {flavor.set_by} to get a build that fits this machine.")
        )
    elif compatibility.gpu_code:
        found += gpu_warnings(label, compatibility, ranked_builds)
        if refusals := explain.about_refusals(ranked_builds, excluding=build):
            message = f"{label} is used in place of a better build, which the next start tries again. {refusals}"
            found.append(FallbackWarning("build-skipped", message))
    elif not flavor and (expects_a_gpu(ranked_builds) or explain.about_hidden_builds(ranked_builds)):
        found.append(
            FallbackWarning("cpu-fallback", f"{label} will run on the CPU. {explain.why_no_gpu(ranked_builds)}")
        )
    if build.yanked:
        fix = "It is used only because its version is pinned; ask for another."
        found.append(FallbackWarning("yanked", f"{label} was withdrawn: {build.yanked}. {fix}"))
    return found + library_warnings(label, compatibility, ranked_builds.checker.machine)


def expects_a_gpu(ranked_builds: RankedBuilds) -> bool:
    """Returns whether running on the CPU deserves a warning: the machine has a GPU, and the engine has GPU builds."""
    manifest, apis = ranked_builds.manifest, [accelerator.name for accelerator in ranked_builds.accelerators]
    has_a_driver_problem = any(
        problem.code != "gpus-hidden" and problem.api in apis for problem in ranked_builds.host.problems
    )
    has_one = ranked_builds.cards or has_a_driver_problem or without_a_driver(ranked_builds)
    return bool(has_one and (manifest.future_builds or manifest.accelerators))


def gpu_warnings(label: str, compatibility: Compatibility, ranked_builds: RankedBuilds) -> list[FallbackWarning]:
    """Lists the warnings for a build that runs on a GPU, such as for idle cards or for JIT compilation."""
    assert compatibility.gpu_code
    found, host, is_forced = [], ranked_builds.host, bool(ranked_builds.request.flavor)
    # By forcing a flavor, the user accepts that other makers' cards stay idle.
    expected = cards.once_each(
        [*compatibility.coverage, *compatibility.refused, *([] if is_forced else ranked_builds.cards)], host
    )
    if left_out := [card for card in expected if not cards.is_among(card, compatibility.covered, host)]:
        why = explain.why_left_out(compatibility, left_out[0], ranked_builds)
        found.append(FallbackWarning("gpu-left-out", f"{label} cannot use {words.join(left_out)}. {why}"))
    if not is_forced and (idle := without_a_driver(ranked_builds)):
        found.append(FallbackWarning("gpu-left-out", f"{label} leaves a GPU idle. {how_to_drive(idle, ranked_builds)}"))
    for problem in problems_of(host, compatibility.accelerator):
        if problem.code == "wrong-override":
            found.append(FallbackWarning("gpu-left-out", f"{label} leaves a GPU idle. {problem.message}"))
    chosen = ranked_builds.checker.machine.chosen
    if chosen and not compatibility.uses_only_chosen_devices:
        variable = registry.accelerator_of(GpuCode(chosen[0].api)).visibility_variable
        message = (
            f"{variable} chooses {words.join(chosen)}, but {label} is used through another API, and takes "
            f"{words.join(compatibility.covered)}. Force the flavor {chosen[0].api}, or unset the variable."
        )
        found.append(FallbackWarning("variable-ignored", message))
    if compatibility.tier == 1 and not is_forced:
        whys = {
            device: cause
            for device in compatibility.covered
            if (cause := explain.why_not_its_own_api(device, ranked_builds))
        }
        if whys:
            message = f"{label} uses {words.join(whys)} through Vulkan, as no build for its own API fits."
            found.append(FallbackWarning("accelerator-fallback", f"{message} {next(iter(whys.values()))}"))
    if compiled := [
        device for device, coverage in compatibility.coverage.items() if coverage is Coverage.COMPILED_BY_DRIVER
    ]:
        rules = registry.accelerator_of(compatibility.gpu_code).rules
        found.append(FallbackWarning("ptx-jit", f"{label} {rules.compile_warning(compiled)}"))
    return found


def library_warnings(label: str, compatibility: Compatibility, machine: Machine) -> list[FallbackWarning]:
    """Lists the warnings about libraries that shadow each other.

    A process holds one library for each soname. So the engine may get another package's copy, or another package may
    get the engine's.
    """
    found = []
    if outdated := compatibility.supply.outdated:
        message = f"{label} may fail on the GPU, since {already_loaded(outdated)}. {LoadFirst()}"
        found.append(FallbackWarning("library-shadowed", message))
    hidden = [
        f"{soname} of {name_of(ours)} takes the place of {theirs.path}"
        for soname, ours in compatibility.supply.providers.items()
        for theirs in machine.copies
        if theirs.soname == soname and theirs.path in machine.copies_of_packages
        if soname not in compatibility.supply.loaded and not _can_stand_in(ours, theirs, compatibility)
    ]
    if hidden:
        message = (
            f"{label} cannot use the copies that this Python's packages do, so {'; '.join(hidden[:3])}. A package "
            "that needs those may fail if it is imported later; use it in a process of its own."
        )
        found.append(FallbackWarning("library-shadowed", message))
    return found


def _can_stand_in(ours: Copy, theirs: HostLibrary, compatibility: Compatibility) -> bool:
    """Returns whether the engine's copy of a library will also work for a package that brings its own copy.

    A library works for code that was built for an older release of it, within one family of toolkits.
    """
    if ours.version and theirs.version and is_dotted(ours.version) and older(ours.version, theirs.version):
        return False
    if not compatibility.gpu_code:
        return True
    our_code = code_of(ours, compatibility.gpu_code)
    their_code = code_of(theirs, compatibility.gpu_code)
    if not our_code or not their_code or not our_code.toolkit or not their_code.toolkit:
        return True
    return registry.accelerator_of(our_code).rules.can_share_a_process(our_code.toolkit, their_code.toolkit)
