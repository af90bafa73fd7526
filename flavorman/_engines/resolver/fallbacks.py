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


def warnings_for(build: Build, verdict: Compatibility, outcome: RankedBuilds) -> list[FallbackWarning]:
    """Lists all warnings that go with using this build."""
    flavor = outcome.request.flavor
    label = f"{outcome.manifest.name} {build}"
    found = []
    if displaced := outcome.displaced:
        why = already_loaded(displaced.supply.loaded_refusals)
        message = f"{label} is used in place of {displaced.build}, since {why}. {LoadFirst()}"
        found.append(FallbackWarning("build-skipped", message))
    if verdict.waived and flavor:
        problems = " ".join(dict.fromkeys(incompatibility.problem for incompatibility in verdict.waived))
        message = f"{label} is used only because its flavor is forced. {problems}"
        found.append(FallbackWarning("forced", f"{message} Drop {flavor.set_by} to get a build that fits."))
    elif verdict.gpu_code:
        found += gpu_warnings(label, verdict, outcome)
        if refusals := explain.about_refusals(outcome, but_for=build):
            message = f"{label} is used in place of a better build, which the next start tries again. {refusals}"
            found.append(FallbackWarning("build-skipped", message))
    elif not flavor and (expects_a_gpu(outcome) or explain.about_hidden_builds(outcome)):
        found.append(FallbackWarning("cpu-fallback", f"{label} will run on the CPU. {explain.why_no_gpu(outcome)}"))
    if build.yanked:
        fix = "It is used only because its version is pinned; ask for another."
        found.append(FallbackWarning("yanked", f"{label} was withdrawn: {build.yanked}. {fix}"))
    return found + library_warnings(label, verdict, outcome.judge.machine)


def expects_a_gpu(outcome: RankedBuilds) -> bool:
    """Returns whether running on the CPU deserves a warning: the machine has a GPU, and the engine has GPU builds."""
    manifest, apis = outcome.manifest, [accelerator.name for accelerator in outcome.accelerators]
    has_had_one = any(problem.code != "gpus-hidden" and problem.api in apis for problem in outcome.host.problems)
    has_one = outcome.cards or has_had_one or without_a_driver(outcome)
    return bool(has_one and (manifest.future_builds or manifest.accelerators))


def gpu_warnings(label: str, verdict: Compatibility, outcome: RankedBuilds) -> list[FallbackWarning]:
    """Lists the warnings for a build that runs on a GPU, such as for idle cards or for JIT compilation."""
    assert verdict.gpu_code
    found, host, is_forced = [], outcome.host, bool(outcome.request.flavor)
    # By forcing a flavor, the user accepts that other makers' cards stay idle.
    expected = cards.once_each([*verdict.coverage, *verdict.refused, *([] if is_forced else outcome.cards)], host)
    if left_out := [card for card in expected if not cards.is_among(card, verdict.covered, host)]:
        why = explain.why_left_out(verdict, left_out[0], outcome)
        found.append(FallbackWarning("gpu-left-out", f"{label} cannot use {words.join(left_out)}. {why}"))
    if not is_forced and (idle := without_a_driver(outcome)):
        found.append(FallbackWarning("gpu-left-out", f"{label} leaves a GPU idle. {how_to_drive(idle, outcome)}"))
    for problem in problems_of(host, verdict.accelerator):
        if problem.code == "wrong-override":
            found.append(FallbackWarning("gpu-left-out", f"{label} leaves a GPU idle. {problem.message}"))
    chosen = outcome.judge.machine.chosen
    if chosen and not verdict.obeys_the_user:
        variable = registry.accelerator_of(GpuCode(chosen[0].api)).visibility_variable
        message = (
            f"{variable} chooses {words.join(chosen)}, but {label} is used through another API, and takes "
            f"{words.join(verdict.covered)}. Force the flavor {chosen[0].api}, or unset the variable."
        )
        found.append(FallbackWarning("variable-ignored", message))
    if verdict.tier == 1 and not is_forced:
        whys = {device: cause for device in verdict.covered if (cause := explain.why_not_its_own_api(device, outcome))}
        if whys:
            message = f"{label} uses {words.join(whys)} through Vulkan, as no build for its own API fits."
            found.append(FallbackWarning("accelerator-fallback", f"{message} {next(iter(whys.values()))}"))
    if compiled := [device for device, coverage in verdict.coverage.items() if coverage is Coverage.COMPILED_BY_DRIVER]:
        rules = registry.accelerator_of(verdict.gpu_code).rules
        found.append(FallbackWarning("ptx-jit", f"{label} {rules.compile_warning(compiled)}"))
    return found


def library_warnings(label: str, verdict: Compatibility, machine: Machine) -> list[FallbackWarning]:
    """Lists the warnings about libraries that shadow each other.

    A process holds one library for each soname. So the engine may get another package's copy, or another package may
    get the engine's.
    """
    found = []
    if outdated := verdict.supply.outdated:
        message = f"{label} may fail on the GPU, since {already_loaded(outdated)}. {LoadFirst()}"
        found.append(FallbackWarning("library-shadowed", message))
    hidden = [
        f"{soname} of {name_of(ours)} takes the place of {theirs.path}"
        for soname, ours in verdict.supply.providers.items()
        for theirs in machine.copies
        if theirs.soname == soname and theirs.path in machine.copies_of_packages
        if soname not in verdict.supply.loaded and not _can_stand_in(ours, theirs, verdict)
    ]
    if hidden:
        message = (
            f"{label} cannot use the copies that this Python's packages do, so {'; '.join(hidden[:3])}. A package "
            "that needs those may fail if it is imported later; use it in a process of its own."
        )
        found.append(FallbackWarning("library-shadowed", message))
    return found


def _can_stand_in(ours: Copy, theirs: HostLibrary, verdict: Compatibility) -> bool:
    """Returns whether the engine's copy of a library will also work for a package that brings its own copy.

    A library works for code that was built for an older release of it, within one family of toolkits.
    """
    if ours.version and theirs.version and is_dotted(ours.version) and older(ours.version, theirs.version):
        return False
    if not verdict.gpu_code:
        return True
    our_code = code_of(ours, verdict.gpu_code)
    their_code = code_of(theirs, verdict.gpu_code)
    if not our_code or not their_code or not our_code.toolkit or not their_code.toolkit:
        return True
    return registry.accelerator_of(our_code).rules.can_share_a_process(our_code.toolkit, their_code.toolkit)
