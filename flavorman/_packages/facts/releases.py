"""Reads the catalogue: the releases and variants that flavorman can install, and the facts that each would have."""

from collections.abc import Collection, Hashable, Iterator
from dataclasses import replace
from functools import cache
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from flavorman._ground.accelerators.cuda import entries
from flavorman._ground.accelerators.cuda.library_records import STABLE_SONAMES
from flavorman._ground.accelerators.cuda.rules import NAME as CUDA
from flavorman._ground.fit.platform_rules import is_for_this_platform
from flavorman._ground.model.host import Host
from flavorman._ground.model.releases import as_version
from flavorman._ground.model.requirements import GpuCode, Requirements
from flavorman._packages.facts.nvidia_wheels import declared_binary
from flavorman._packages.facts.release import Release
from flavorman._packages.facts.torch_variants import with_variants
from flavorman._packages.families import torch
from flavorman._packages.families.interest import INSTALLABLE
from flavorman._packages.families.rules import project_of, projects, read_data
from flavorman._packages.model.distribution import Binary, Distribution


@cache
def releases_of(project: str) -> list[Release]:
    if project not in INSTALLABLE:
        return []
    found = [release for row in read_data("releases")[project] for release in _releases_in(project, row)]
    return with_variants(found) if project == torch.NAME else found


def releases_newer_than_known(project: str, versions: SpecifierSet) -> list[Release]:
    """Returns stand-ins for a requested version that is newer than any in the catalogue.

    They are assumed to be like the newest known releases. The downloaded files then decide.
    """
    known = releases_of(project)
    named = [as_version(each.version.removesuffix(".*")) for each in versions if each.operator in ("==", ">=", "~=")]
    asked = max(filter(None, named), default=None)
    if not asked or not known or asked <= max(each.version for each in known) or asked not in versions:
        return []
    newest: dict[Hashable, Version] = {}
    for each in sorted(known, key=lambda each: each.version):
        newest[each.distribution, each.index, each.api, each.requirements.platform] = each.version
    return [
        replace(each, version=asked, python=each.python.partition(",")[0], was_read=False)
        for each in known
        if each.version == newest[each.distribution, each.index, each.api, each.requirements.platform]
    ]


def release_named(name: str, version: str, host: Host) -> Release | None:
    """Returns the release that an index would serve to this machine for a distribution's name and version."""
    alike = [
        each for each in releases_of(project_of(name).name) if (each.distribution, each.full_version) == (name, version)
    ]
    return next((each for each in alike if is_for_this_platform(each.requirements, host)), None)


def facts_of(release: Release, site: str, host: Host, wheels_used: Collection[str] | None = None) -> list[Distribution]:
    """Returns the facts that a release would have once installed: its distribution, and then any parts.

    The last distribution holds the binaries. `wheels_used` limits which of the catalogue's NVIDIA wheels count.
    """
    project, name = projects()[release.project], release.distribution
    sonames_by_wheel = release.wheels(host)
    required = [each for each in sonames_by_wheel if wheels_used is None or each in wheels_used]
    linked = [] if project.does_without_wheels else required
    sonames = [*release.needs, *(soname for each in linked for soname in sonames_by_wheel[each])]
    if project.opens:  # Such a package opens NCCL and similar libraries only when it is asked to.
        sonames = [soname for soname in sonames if soname not in STABLE_SONAMES]
    marker = f'; extra == "{release.extras[0]}"' if release.extras else ""
    binaries = _binaries_of(release, site, host, sonames)
    distribution = Distribution(
        name,
        release.full_version,
        site,
        requires=tuple(wheel + marker for wheel in required),
        extras=release.extras,
        import_names=(release.project,),
        variant=release.flavor if release.project == torch.NAME and host.os != "macos" else "",
        cuda=release.code.toolkit if release.code and release.cuda_major and release.project == torch.NAME else None,
        is_declared=True,
    )
    if not project.parts:
        return [replace(distribution, binaries=binaries)]
    # The first part is in every variant, and the others are named after the extra that installs them.
    plugins = [f"{name}-{extra}-{part}" for extra in release.extras for part in ("plugin", "pjrt")]
    parts = [Distribution(part, distribution.version, site, is_declared=True) for part in (project.parts[0], *plugins)]
    return [distribution, *parts[:-1], replace(parts[-1], binaries=binaries)]


def facts_of_extension(
    name: str, version: str, torch_distribution: Distribution, host: Host, has_gpu_code: bool = True
) -> Distribution:
    """Returns the facts that a torch extension is expected to have.

    An extension that is published for a torch is assumed to be built with the same CUDA, and for the same GPUs.
    """
    code = next((binary.code for binary in torch_distribution.binaries if binary.code), None)
    code = code if has_gpu_code and code and code.accelerator in ("cuda", "rocm") else None
    binary = declared_binary(f"{name}/{_file_name('_C', host)}", torch_distribution.site, host, name)
    return Distribution(
        name,
        version,
        torch_distribution.site,
        (replace(binary, code=code, code_size=int(bool(code))),),
        requires=(torch.NAME,),
        variant=torch_distribution.variant,
        cuda=torch_distribution.cuda,
        is_declared=True,
    )


def _binaries_of(release: Release, site: str, host: Host, sonames: list[str]) -> tuple[Binary, ...]:
    stems = [release.project]
    if release.project == torch.NAME:
        stems = [*torch.LIBRARIES, *torch.GPU_LIBRARIES.get(release.api or "", ())]
    *others, primary = (f"{release.project}/lib/{_file_name(stem, host)}" for stem in stems)
    with_code = declared_binary(primary, site, host, release.distribution, sonames)
    with_code = replace(with_code, code=release.code, code_size=int(bool(release.code)))
    return *(declared_binary(inner, site, host, release.distribution) for inner in others), with_code


def _file_name(stem: str, host: Host) -> str:
    return {"windows": f"{stem}.dll", "macos": f"lib{stem}.dylib"}.get(host.os, f"lib{stem}.so")


def _releases_in(project: str, row: dict[str, Any]) -> Iterator[Release]:
    code = GpuCode(CUDA, row["cuda"], tuple(row["sass"]), tuple(row.get("ptx", ()))) if "cuda" in row else None
    flavor = entries.flavor_name(code) if code else "cpu"
    features = tuple(projects()[project].cpu_features) if row["platform"].endswith(("x86_64", "amd64")) else ()
    requirements = Requirements(platform=row["platform"], cpu_features=features, gpu_code=(code,) if code else ())
    extras, vendor_wheels, needs = (tuple(row.get(key, ())) for key in ("extras", "brings", "needs"))
    for version in map(Version, row["versions"]):
        yield Release(
            project, row["distribution"], version, flavor, row["python"], requirements, extras, vendor_wheels, needs
        )
