"""The variants of torch that the ordinary index does not tell of, from manifests/packages/pytorch.toml."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from packaging.specifiers import SpecifierSet

from flavorman._ground.model.requirements import GpuCode
from flavorman._packages.facts.release import Release
from flavorman._packages.families import apis, indexes
from flavorman._packages.families.rules import read_data

# How the wheels of each platform are tagged.
PLATFORMS = {"linux": r"\w*linux\w*_x86_64", "arm": r"\w*linux\w*_aarch64", "windows": "win_amd64"}


def with_its_variants(ordinary: list[Release]) -> list[Release]:
    on_a_mac = (
        _with_metal(each) if re.fullmatch("macosx.*arm64", each.requirements.platform) else each for each in ordinary
    )
    variants = (each for row in read_data("pytorch")["variants"] for each in _releases_in(row, ordinary))
    # A row that was read comes later than one that was only declared, and takes its place.
    return [*on_a_mac, *{(each.full_version, each.requirements.platform): each for each in variants}.values()]


def _with_metal(release: Release) -> Release:
    floors = read_data("pytorch")["oldest_macos_for_the_gpu"]
    oldest = next(macos for releases, macos in floors.items() if release.version in SpecifierSet(releases))
    requirements = release.requirements._replace(gpu_code=(GpuCode("metal", min_driver=oldest),))
    return replace(release, flavor="metal", requirements=requirements)


def _releases_in(row: dict[str, Any], ordinary: list[Release]) -> Iterator[Release]:
    """Its wheels are taken to be for the same Pythons and C libraries as the ordinary index's."""
    api, targets, versions = (
        apis.named_by([row["flavor"]]),
        row.get("targets", "").split(),
        SpecifierSet(row["releases"]),
    )
    portable = tuple(name for name in targets if name.startswith("compute"))
    code = (
        (GpuCode(api, row.get("toolkit"), tuple(name for name in targets if name not in portable), portable),)
        if api
        else ()
    )
    platforms = re.compile("|".join(PLATFORMS[name] for name in row["on"]))
    for like in ordinary:
        if platforms.fullmatch(like.requirements.platform) and like.version in versions:
            yield replace(
                like,
                flavor=row["flavor"],
                requirements=like.requirements._replace(gpu_code=code),
                brings=like.brings if api == "cuda" else (),
                index=row.get("index", indexes.PYTORCH),
                was_read=row.get("read", False),
            )
