"""The releases and variants that `install` knows, each as a build that the resolver can judge."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from flavorman._ground.accelerators.cuda import entries, wheels
from flavorman._ground.accelerators.cuda.rules import NAME
from flavorman._ground.base.versions import major
from flavorman._ground.model.requirements import GpuCode, Requirements
from flavorman._packages.rules import projects, read_data

INSTALLABLE = ("torch", "xgboost", "onnxruntime", "tensorflow", "jax", "cupy")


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
    is_from_pytorch: bool = False  # from PyTorch's own index; what it holds is only known from the makers' scripts

    @property
    def cuda_major(self) -> int | None:
        code = self.requirements.code_for(NAME)
        return major(code.toolkit) if code and code.toolkit else None

    def __str__(self) -> str:
        return f"{self.distribution} {self.version} {self.flavor}"


def has_releases(project: str) -> bool:
    return project in INSTALLABLE


@cache
def releases_of(project: str) -> list[Release]:
    found = [release for row in read_data("releases")[project] for release in _releases_in(project, row)]
    return found + (list(_on_pytorchs_index(found)) if project == "torch" else [])


def _releases_in(project: str, row: dict[str, Any]) -> Iterator[Release]:
    code = GpuCode(NAME, row["cuda"], tuple(row["sass"]), tuple(row.get("ptx", ()))) if "cuda" in row else None
    features = tuple(projects()[project].cpu_features) if row["platform"].endswith(("x86_64", "amd64")) else ()
    requirements = Requirements(platform=row["platform"], cpu_features=features, gpu_code=(code,) if code else ())
    flavor = entries.flavor_name(code) if code else "cpu"
    extras, brings, needs = (tuple(row.get(key, ())) for key in ("extras", "brings", "needs"))
    holders = (wheels.parse(wheels.holding(soname, major(row["cuda"])) or "") for soname in needs)
    brings += tuple(wheel.family for wheel in holders if wheel)
    first = Release(
        project, row["distribution"], Version("0"), flavor, row["python"], requirements, extras, brings, needs
    )
    return (replace(first, version=Version(version)) for version in row["versions"])


def _on_pytorchs_index(on_pypi: list[Release]) -> Iterator[Release]:
    """Its wheels are for the same Pythons and C libraries as PyPI's."""
    families = tuple(sorted({family for release in on_pypi for family in release.brings}))
    for variant in read_data("pytorch")["variants"]:
        sass, ptx = (
            [f"{prefix}_{n}" for n in variant.get(key, ())] for prefix, key in (("sm", "sass"), ("compute", "ptx"))
        )
        code = (GpuCode(NAME, variant["cuda"], tuple(sass), tuple(ptx)),) if sass else ()
        versions = SpecifierSet(variant["releases"])
        for like in on_pypi:
            platform = like.requirements.platform
            is_linux = "linux" in platform and platform.endswith("x86_64")
            if like.version in versions and (is_linux or (code and platform == "win_amd64")):
                yield replace(
                    like,
                    flavor=variant["flavor"],
                    requirements=like.requirements._replace(gpu_code=code),
                    brings=families if code and is_linux else (),
                    is_from_pytorch=True,
                )
