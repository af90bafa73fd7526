"""Reads the variants of torch that the ordinary index does not describe, from manifests/packages/pytorch.toml."""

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


def with_variants(ordinary: list[Release]) -> list[Release]:
    """Returns the ordinary index's releases of torch, with Metal added for Apple silicon, and the vendors' variants."""
    on_a_mac = (
        _with_metal(each) if re.fullmatch("macosx.*arm64", each.requirements.platform) else each for each in ordinary
    )
    variants = (each for row in read_data("pytorch")["variants"] for each in _releases_in(row, ordinary))
    # A row that was read from a wheel comes after a row that was only declared, and replaces it.
    return [*on_a_mac, *{(each.full_version, each.requirements.platform): each for each in variants}.values()]


def _with_metal(release: Release) -> Release:
    floors = read_data("pytorch")["oldest_macos_for_the_gpu"]
    oldest = next(macos for releases, macos in floors.items() if release.version in SpecifierSet(releases))
    requirements = release.requirements._replace(gpu_code=(GpuCode("metal", min_driver=oldest),))
    return replace(release, flavor="metal", requirements=requirements)


def _releases_in(row: dict[str, Any], ordinary: list[Release]) -> Iterator[Release]:
    """Yields a row's releases. They are assumed to be for the same Pythons and C libraries as the ordinary index's."""
    api = apis.named_by([row["flavor"]])
    targets = row.get("targets", "").split()
    versions = SpecifierSet(row["releases"])
    portable = tuple(name for name in targets if name.startswith("compute"))
    machine_code = tuple(name for name in targets if name not in portable)
    code = (GpuCode(api, row.get("toolkit"), machine_code, portable),) if api else ()
    platforms = re.compile("|".join(PLATFORMS[name] for name in row["on"]))
    for base in ordinary:
        if platforms.fullmatch(base.requirements.platform) and base.version in versions:
            yield replace(
                base,
                flavor=row["flavor"],
                requirements=base.requirements._replace(gpu_code=code),
                vendor_wheels=base.vendor_wheels if api == "cuda" else (),
                index=row.get("index", indexes.PYTORCH),
                was_read=row.get("read", False),
            )
