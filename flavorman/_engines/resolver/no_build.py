"""Words the error for a request that no build can meet."""

from dataclasses import replace

from flavorman._engines.resolver.explain import about_future_builds, build_your_own, why_no_gpu
from flavorman._engines.resolver.nearest import describe_nearest, for_this_platform, nearest_of
from flavorman._engines.resolver.out_of_reach import what_is_lacking
from flavorman._engines.resolver.resolve import JudgedBuild, RankedBuilds
from flavorman._ground.base import words
from flavorman._ground.base.codes import ErrorCode
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.fit.judge import CPU
from flavorman._ground.fit.platform_rules import is_for_this_platform, platform_name, platform_name_of
from flavorman._ground.model.conda import subdir_for


def failure(ranked_builds: RankedBuilds) -> FlavormanError:
    """Returns the error to raise when no build can run."""
    name, request = ranked_builds.manifest.name, ranked_builds.request
    if ranked_builds.with_a_network:
        best = ranked_builds.with_a_network.ranked[0]
        problem = f"This machine cannot get any build of {name} that it could use. The best is {best.build}"
        return FlavormanError("unavailable", f"{problem}, but {what_is_lacking(best, ranked_builds)}")
    code: ErrorCode = "gpu-required" if request.gpu_required_by else "no-build"
    here = for_this_platform(ranked_builds, ranked_builds.rejected)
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
    nearest = nearest_of(asked_for or here)
    assert nearest
    advice = "" if nearest.can_be_fixed else f" {build_your_own(ranked_builds, [])}"
    return f"No build of {manifest.name} can run here. {describe_nearest(nearest)}{advice}"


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
    if for_another_libc := nearest_of(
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
