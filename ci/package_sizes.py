"""Regenerates manifests/packages/sizes.toml, from which a plan's download size is told. It downloads no wheel.

uv resolves the newest release of each series in the catalogue, and the index tells it the size of each file.
"""

import re
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import tomli
import tomlkit
from packaging.specifiers import SpecifierSet

from flavorman._ground.accelerators.cuda import wheels
from flavorman._packages.facts.releases import releases_of
from flavorman._packages.families.interest import INSTALLABLE

TARGET = Path(__file__).resolve().parent.parent / "manifests/packages/sizes.toml"
# By flavorman's name for it: how its wheels are tagged, and uv's name.
PLATFORMS = {
    "linux-x86_64": (r"manylinux\w*_x86_64", "x86_64-manylinux_2_39"),
    "linux-aarch64": (r"manylinux\w*_aarch64", "aarch64-manylinux_2_39"),
    "windows-x86_64": (r"win_amd64", "x86_64-pc-windows-msvc"),
}


def sizes_for(release, platform):
    """Returns the megabytes of each wheel that installing it in an empty environment takes; none if that fails."""
    pythons = [f"3.{minor}" for minor in (12, 11, 13, 10, 9, 14) if f"3.{minor}" in SpecifierSet(release.python)]
    extras = f"[{','.join(release.extras)}]" if release.extras else ""
    command = [sys.executable, "-m", "uv", "pip", "compile", "-", "--quiet", "--format=pylock.toml", "--no-build"]
    command += [f"--python-version={pythons[0]}", f"--python-platform={PLATFORMS[platform][1]}"]
    requirement = f"{release.distribution}{extras}=={release.version}"
    result = subprocess.run(command, input=requirement, text=True, capture_output=True)
    packages = tomli.loads(result.stdout).get("packages", []) if not result.returncode else []
    return {each["name"]: max(wheel.get("size", 0) for wheel in each["wheels"]) / 1e6 for each in packages}


def main():
    newest = {}
    releases = [each for project in INSTALLABLE for each in releases_of(project) if not each.index]
    for release in sorted(releases, key=lambda each: each.version):
        for platform, (tags, _) in PLATFORMS.items():
            if re.fullmatch(tags, release.requirements.platform):
                newest[platform, release.series] = release
    tables = defaultdict(dict)
    with ThreadPoolExecutor(4) as pool:
        measured = pool.map(sizes_for, newest.values(), (platform for platform, _ in newest))
        for (platform, series), sizes in zip(newest, measured, strict=True):
            of_nvidia = {name: size for name, size in sizes.items() if wheels.is_nvidia_wheel(name)}
            tables[platform] |= {name: round(size) for name, size in of_nvidia.items()}
            if sizes:
                tables[platform][series] = round(sum(sizes.values()) - sum(of_nvidia.values()))
    heading = (
        "# Written by ci/package_sizes.py. Do not edit.\n"
        "# Megabytes to download. A series counts with its dependencies, other than NVIDIA's wheels.\n\n"
    )
    TARGET.write_text(heading + tomlkit.dumps({name: dict(sorted(table.items())) for name, table in tables.items()}))


if __name__ == "__main__":
    main()
