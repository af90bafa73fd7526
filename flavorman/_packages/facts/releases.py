"""The catalogue: the releases and variants that flavorman can install, and the facts that each would have."""

import re
from collections.abc import Collection, Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from flavorman._ground.accelerators.cuda import entries, wheels
from flavorman._ground.accelerators.cuda.library_records import LASTING_SONAMES
from flavorman._ground.accelerators.cuda.rules import NAME as CUDA
from flavorman._ground.base.versions import major
from flavorman._ground.fit.platform_rules import is_for_this_platform
from flavorman._ground.model.host import Host
from flavorman._ground.model.requirements import GpuCode, Requirements
from flavorman._packages.facts.nvidia_wheels import declared_binary
from flavorman._packages.families import toolkit_files, torch
from flavorman._packages.families.interest import INSTALLABLE
from flavorman._packages.families.rules import project_of, projects, read_data
from flavorman._packages.model.distribution import Binary, Distribution


@dataclass(frozen=True)
class Release:
    project: str
    distribution: str
    version: Version
    flavor: str
    python: str  # a specifier
    requirements: Requirements
    extras: tuple[str, ...] = ()  # that install its CUDA libraries
    brings: tuple[str, ...] = ()  # the families of NVIDIA's wheels that come with it, where those have a CUDA suffix
    needs: tuple[str, ...] = ()  # sonames, where its metadata asks for no wheel
    is_from_pytorch: bool = False  # from PyTorch's own index

    @property
    def was_read(self) -> bool:
        """Returns whether its GPU code was read from a wheel, and not only declared by its makers' scripts."""
        return not self.is_from_pytorch

    @property
    def code(self) -> GpuCode | None:
        return next(iter(self.requirements.gpu_code), None)

    @property
    def cuda_major(self) -> int | None:
        code = self.requirements.code_for(CUDA)
        return major(code.toolkit) if code and code.toolkit else None

    @property
    def full_version(self) -> str:
        return f"{self.version}+{self.flavor}" if self.is_from_pytorch else str(self.version)

    @property
    def runs_on_the_cpu(self) -> bool:
        """The plain distribution does, whatever GPU code it has. A GPU plugin, or a variant, is a waste there."""
        is_plain = self.distribution == self.project and not self.is_from_pytorch and not projects()[self.project].parts
        return not self.code or is_plain

    @property
    def series(self) -> str:
        """Names the releases that are of about its size, as in `torch cuda12`."""
        return f"{self.distribution} {f'cuda{self.cuda_major}' if self.cuda_major else 'cpu'}"

    @property
    def kind(self) -> Hashable:
        """What it has in common with the releases that ask the same of an environment."""
        return self.distribution, self.is_from_pytorch, self.flavor, self.cudnn_major, self.extras, self.needs

    @property
    def cudnn_major(self) -> str:
        if releases := projects()[self.project].uses_cudnn_8:
            return "8" if self.version in SpecifierSet(releases) else "9"
        return wheels.usual_cudnn(self.cuda_major or 0)

    def wheels(self, host: Host) -> dict[str, list[str]]:
        """Returns the wheels of NVIDIA's that come with it or with its extras, each with its libraries."""
        cuda, project = self.cuda_major, projects()[self.project]
        if not cuda or not (self.brings or self.extras):
            return {}
        opened = wheels.toolkit_sonames(cuda, host.os) if not project.does_without_wheels else []
        opened += filter(None, (wheels.soname_for(name, cuda, host.os) for name in project.opens))
        of_the_toolkit = [wheels.holding(soname, cuda) for soname in opened]
        of_the_toolkit += [file.wheel.get(str(cuda)) for file in toolkit_files.needed_by(project, str(self.version))]
        names = [*(wheels.name_in_major(family, cuda) for family in self.brings), *filter(None, of_the_toolkit)]
        return {name: wheels.sonames_in(name, cuda, host.os, self.cudnn_major) for name in names}

    def __str__(self) -> str:
        return f"{self.distribution} {self.version} {self.flavor}"


@cache
def releases_of(project: str) -> list[Release]:
    if project not in INSTALLABLE:
        return []
    found = [release for row in read_data("releases")[project] for release in _releases_in(project, row)]
    return found + (list(_on_pytorchs_index(found)) if project == torch.NAME else [])


def release_named(name: str, version: str, host: Host) -> Release | None:
    """Finds the one that an index gives for a distribution's name and version."""
    alike = [
        each for each in releases_of(project_of(name).name) if (each.distribution, each.full_version) == (name, version)
    ]
    return next((each for each in alike if is_for_this_platform(each.requirements, host)), None)


def facts_of(release: Release, site: str, host: Host, wheels_used: Collection[str] | None = None) -> list[Distribution]:
    """Returns its distribution, and after that any that holds its code. `wheels_used` overrules the catalogue's."""
    project, name, held = projects()[release.project], release.distribution, release.wheels(host)
    required = [each for each in held if wheels_used is None or each in wheels_used]
    linked = [] if project.does_without_wheels else required
    sonames = [*release.needs, *(soname for each in linked for soname in held[each])]
    if project.opens:  # such a package opens NCCL and its like only if it is asked to
        sonames = [soname for soname in sonames if soname not in LASTING_SONAMES]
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
    # The first part is in every variant, and the others are named after the extra that brings them.
    plugins = [f"{name}-{extra}-{part}" for extra in release.extras for part in ("plugin", "pjrt")]
    parts = [Distribution(part, distribution.version, site, is_declared=True) for part in (project.parts[0], *plugins)]
    return [distribution, *parts[:-1], replace(parts[-1], binaries=binaries)]


def facts_of_extension(
    name: str, version: str, its_torch: Distribution, host: Host, has_gpu_code: bool = True
) -> Distribution:
    """One that is published for a torch is taken to be built with the same CUDA, and for the same GPUs."""
    code = next((binary.code for binary in its_torch.binaries if binary.code and binary.code.targets), None)
    code = code if has_gpu_code else None
    binary = declared_binary(f"{name}/{_file_name('_C', host)}", its_torch.site, host, name)
    return Distribution(
        name,
        version,
        its_torch.site,
        (replace(binary, code=code, code_size=int(bool(code))),),
        requires=(torch.NAME,),
        variant=its_torch.variant,
        cuda=its_torch.cuda,
        is_declared=True,
    )


def _binaries_of(release: Release, site: str, host: Host, sonames: list[str]) -> tuple[Binary, ...]:
    stems = [release.project]
    if release.project == torch.NAME:
        stems = [*torch.LIBRARIES, *(torch.CUDA_LIBRARIES if release.cuda_major else ())]
    *others, main = (f"{release.project}/lib/{_file_name(stem, host)}" for stem in stems)
    with_code = declared_binary(main, site, host, release.distribution, sonames)
    with_code = replace(with_code, code=release.code, code_size=int(bool(release.code)))
    return *(declared_binary(inner, site, host, release.distribution) for inner in others), with_code


def _file_name(stem: str, host: Host) -> str:
    return {"windows": f"{stem}.dll", "macos": f"lib{stem}.dylib"}.get(host.os, f"lib{stem}.so")


def _releases_in(project: str, row: dict[str, Any]) -> Iterator[Release]:
    code = GpuCode(CUDA, row["cuda"], tuple(row["sass"]), tuple(row.get("ptx", ()))) if "cuda" in row else None
    flavor = entries.flavor_name(code) if code else "cpu"
    features = tuple(projects()[project].cpu_features) if row["platform"].endswith(("x86_64", "amd64")) else ()
    requirements = Requirements(platform=row["platform"], cpu_features=features, gpu_code=(code,) if code else ())
    extras, brings, needs = (tuple(row.get(key, ())) for key in ("extras", "brings", "needs"))
    for version in map(Version, row["versions"]):
        release = Release(
            project, row["distribution"], version, flavor, row["python"], requirements, extras, brings, needs
        )
        yield (
            _with_metal(release)
            if project == torch.NAME and re.fullmatch("macosx.*arm64", row["platform"])
            else release
        )


def _with_metal(release: Release) -> Release:
    floors = read_data("pytorch")["oldest_macos_for_the_gpu"]
    oldest = next(macos for releases, macos in floors.items() if release.version in SpecifierSet(releases))
    requirements = release.requirements._replace(gpu_code=(GpuCode("metal", min_driver=oldest),))
    return replace(release, flavor="metal", requirements=requirements)


def _on_pytorchs_index(on_pypi: list[Release]) -> Iterator[Release]:
    """Its wheels are for the same Pythons and C libraries as PyPI's."""
    for variant in read_data("pytorch")["variants"]:
        sass = tuple(f"sm_{number}" for number in variant.get("sass", ()))
        ptx = tuple(f"compute_{number}" for number in variant.get("ptx", ()))
        code = (GpuCode(CUDA, variant["cuda"], sass, ptx),) if sass else ()
        versions = SpecifierSet(variant["releases"])
        for like in on_pypi:
            platform = like.requirements.platform
            is_linux = "linux" in platform and platform.endswith("x86_64")
            if like.version in versions and (is_linux or (code and platform == "win_amd64")):
                yield replace(
                    like,
                    flavor=variant["flavor"],
                    requirements=like.requirements._replace(gpu_code=code),
                    brings=like.brings if code else (),
                    is_from_pytorch=True,
                )
