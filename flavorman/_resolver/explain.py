"""Turns verdicts into the sentences that users read. A fix is offered only if it leads to a build that runs."""

from dataclasses import replace

from flavorman._base import settings, words
from flavorman._base.errors import FallbackWarning, FlavormanError
from flavorman._model.host import Gpu
from flavorman._resolver import fit
from flavorman._resolver.fit import Code, Misfit
from flavorman._resolver.judge import Verdict, no_code
from flavorman._resolver.resolve import Outcome

# Of two builds that could be made to run, the one with the cheaper fixes is the one to tell about.
_COST = {"flavor": 1, "version": 2, "missing-library": 3, "driver-too-old": 4, "libc": 6, "yanked": 20, "platform": 50}
_USUAL_COST = 5


def reasons(verdict: Verdict, outcome: Outcome) -> list[tuple[str, str]]:
    if verdict.can_be_fixed:
        return [(misfit.code, _with_fix(misfit)) for misfit in verdict.misfits]
    best = outcome.ranked[0] if outcome.ranked else None
    if best and (best.gpus or not verdict.build.cuda or not outcome.judge.host.gpus):
        instead = f"Use {best.build} instead."
    else:
        instead = _build_your_own(outcome, outcome.judge.host.gpus if verdict.build.cuda else [])
    last = [misfit for misfit in verdict.misfits if misfit.fix is None][-1]
    return [(m.code, f"{m.problem} {instead}" if m is last else m.problem) for m in verdict.misfits]


def warnings_for(verdict: Verdict, outcome: Outcome) -> list[FallbackWarning]:
    judge, build = outcome.judge, verdict.build
    name = judge.manifest.name
    found = []
    if verdict.waived and judge.request.flavor:
        told = " ".join(dict.fromkeys(misfit.problem for misfit in verdict.waived))
        fix = f"Drop {judge.request.flavor.source} to get a build that fits."
        found.append(("forced", f"{name} {build} is used only because its flavor is forced. {told} {fix}"))
    elif build.cuda:
        found += gpu_warnings(f"{name} {build}", verdict, outcome)
    elif not judge.request.flavor and expects_a_gpu(outcome):
        found.append(("cpu-fallback", f"{name} {build} will run on the CPU. {why_no_gpu(outcome)}"))
    if build.yanked:
        fix = "It is used only because its version is pinned; ask for another."
        found.append(("yanked", f"{name} {build} was withdrawn: {build.yanked}. {fix}"))
    return [FallbackWarning(code, message) for code, message in found]


def expects_a_gpu(outcome: Outcome) -> bool:
    host = outcome.judge.host
    has_or_had_one = host.gpus or any(problem.code != "gpus-hidden" for problem in host.problems)
    return bool(has_or_had_one) and any(build.cuda for build in outcome.judge.manifest.builds)


def gpu_warnings(label: str, verdict: Verdict, outcome: Outcome) -> list[tuple[str, str]]:
    found = []
    if left_out := [gpu for gpu, code in verdict.code.items() if not code.runs]:
        why = why_left_out(verdict, left_out[0], outcome)
        found.append(("gpu-left-out", f"{label} cannot use {words.join(left_out)}. {why}"))
    if compiled := [gpu for gpu, code in verdict.code.items() if code is Code.PTX]:
        found.append(
            (
                "ptx-jit",
                f"{label} has no machine code for {words.join(compiled)}, so the driver compiles its PTX at first "
                "use, which can take minutes. Set CUDA_CACHE_MAXSIZE=4294967296 so that the result is kept, or "
                f"use a build with code for {compiled[0].sm}.",
            )
        )
    return found


def why_left_out(verdict: Verdict, gpu: Gpu, outcome: Outcome) -> str:
    if verdict.code[gpu] is Code.PTX_TOO_NEW:
        fix = outcome.judge.driver_fix(verdict.build, to_compile_ptx=True) or ""
        return f"For {gpu.sm} it has only PTX, which {outcome.judge.host.driver} cannot compile. {fix}".strip()
    problem = no_code(verdict.build, {gpu: verdict.code[gpu]})
    if other := next((v for v in outcome.ranked if gpu in v.covered and not v.waived), None):
        return f"{problem} {other.build} can use it: start a process with only that GPU in CUDA_VISIBLE_DEVICES."
    if other := _nearest([v for v in outcome.rejected if gpu in v.covered and v.can_be_fixed]):
        return f"{problem} {_account(other)}"
    return f"{problem} {_build_your_own(outcome, [gpu])}"


def why_no_gpu(outcome: Outcome) -> str:
    host = outcome.judge.host
    if host.os == "macos":
        return "macOS has no current CUDA, so no GPU build can run on a Mac."
    if not host.gpus:
        told = " ".join(problem.message for problem in host.problems)
        lacks = "The NVIDIA driver shows no GPU." if host.driver else "This machine has no NVIDIA driver."
        return told or f"{lacks} Run on a machine with an NVIDIA GPU and its driver."
    if usable := next((verdict for verdict in outcome.ranked if verdict.gpus), None):
        return f"{usable.build} would use the GPU, but was passed over; the build-skipped warning says why."
    of_cuda = [v for v in outcome.rejected if v.build.cuda and fit.is_for_this_kind_of_machine(v.build, host)]
    gpus = words.join(dict.fromkeys(f"{gpu.name} ({gpu.sm})" if gpu.name else gpu.sm for gpu in host.gpus))
    nearest = _nearest(of_cuda)
    if nearest is None:
        return f"It has no CUDA build for {host.os} on {host.arch}. {_build_your_own(outcome, host.gpus)}"
    if nearest.can_be_fixed:
        return f"No build can use {gpus} as things are. {_account(nearest)}"
    return f"No build can use {gpus}. {_account(nearest)} {_build_your_own(outcome, host.gpus)}"


def failure(outcome: Outcome) -> FlavormanError:
    """The error for an outcome with no build."""
    judge = outcome.judge
    name, host, request = judge.manifest.name, judge.host, judge.request
    here = [v for v in outcome.rejected if fit.is_for_this_kind_of_machine(v.build, host)]
    code = "gpu-required" if request.gpu_required_by else "no-build"
    wanted = [v for v in here if not {"version", "flavor"} & {misfit.code for misfit in v.misfits}]
    if request.gpu_required_by and (not host.gpus or wanted):
        if request.flavor and wanted and not any(v.build.cuda for v in wanted):
            why = f"{request.flavor.source} forces the flavor {request.flavor.value}. Drop one of the two."
        else:
            why = why_no_gpu(outcome)
        return FlavormanError(
            code, f"{name} cannot run on a GPU here, and {request.gpu_required_by} requires one. {why}"
        )
    if not judge.manifest.builds:
        return FlavormanError(code, f"{judge.manifest.path} lists no builds of {name}.")
    if not here:
        return FlavormanError(code, f"{_not_for_this_platform(outcome)} {_build_your_own(outcome, [])}")
    if request.flavor and not judge.forced:
        flavors = list(dict.fromkeys(verdict.build.flavor for verdict in here))
        return FlavormanError(
            code,
            f"{name} has no flavor '{request.flavor.value}' (from {request.flavor.source})."
            f"{words.suggestion(request.flavor.value, flavors)} On offer here: {', '.join(flavors)}.",
        )
    if all(request.bound_against(verdict.build.version) for verdict in here):
        versions = sorted({verdict.build.version for verdict in here}, reverse=True)[:12]
        return FlavormanError(
            code, f"No version of {name} meets {words.join(request.bounds)}. On offer here: {words.join(versions)}."
        )
    nearest = _nearest(wanted or here)
    assert nearest
    advice = "" if nearest.can_be_fixed else f" {_build_your_own(outcome, [])}"
    return FlavormanError(code, f"No build of {name} can run here. {_account(nearest)}{advice}")


def _not_for_this_platform(outcome: Outcome) -> str:
    host, manifest = outcome.judge.host, outcome.judge.manifest
    with_any_libc = replace(host, libc=None)
    if like := _nearest([v for v in outcome.rejected if fit.is_for_this_kind_of_machine(v.build, with_any_libc)]):
        theirs = fit.kind_of(like.build, with_libc=True)
        ours = fit.kind(host.os, host.arch, host.libc.name if host.libc else None)
        return (
            f"{manifest.name} is built for {theirs}; this machine is {ours}. Its builds run only on a system, or in "
            "a container, with their own C library."
        )
    kinds = dict.fromkeys(fit.kind_of(build) for build in manifest.builds)
    return f"{manifest.name} has no build for {fit.kind(host.os, host.arch)}, only for {words.join(kinds)}."


def _nearest(verdicts: list[Verdict]) -> Verdict | None:
    def distance(verdict: Verdict) -> tuple[bool, int]:
        # Where nothing can be fixed, the newest build is the one that users ask about.
        costs = (_COST.get(m.code, _USUAL_COST) for m in verdict.misfits if verdict.can_be_fixed or m.fix is None)
        return not verdict.can_be_fixed, sum(costs) + verdict.build.version.is_prerelease

    newest_first = sorted(verdicts, key=lambda verdict: verdict.build.version)[::-1]
    return min(newest_first, key=distance, default=None)


def _account(verdict: Verdict) -> str:
    if verdict.can_be_fixed:
        told = [_with_fix(misfit) for misfit in verdict.misfits]
    else:
        told = [misfit.problem for misfit in verdict.misfits if misfit.fix is None]
    return f"The nearest is {verdict.build}. {' '.join(told)}"


def _with_fix(misfit: Misfit) -> str:
    return f"{misfit.problem} {misfit.fix or ''}".strip()


def _build_your_own(outcome: Outcome, gpus: list[Gpu]) -> str:
    name = outcome.judge.manifest.name
    target = words.join(dict.fromkeys(gpu.sm for gpu in gpus)) or "this machine"
    return f"Build {name} from source for {target} and set {settings.override_variable(name)} to it."
