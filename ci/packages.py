"""Regenerates manifests/packages/releases.toml, the releases that `flavorman install` chooses among.

python ci/packages.py            lists what pip's index has, and reads the series that the file lacks
python ci/packages.py --all      reads every series again (about 30 GB of downloads, one wheel at a time)

It then adds what is new on PyTorch's and AMD's own indexes to pytorch.toml, unless --without-makers is given.

Of each minor series, the newest wheel is read, and its earlier patches are taken to have the same GPU code.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import tomlkit
import torch_variants
from packaging.specifiers import SpecifierSet
from packaging.utils import parse_wheel_filename
from packaging.version import Version

from flavorman._ground.accelerators import registry
from flavorman._ground.accelerators.cuda import wheels
from flavorman._ground.model import platforms
from flavorman._packages.facts.wheel import read_wheel
from flavorman._packages.families.package import Package
from flavorman._packages.model.inventory import Inventory

TARGET = Path(__file__).resolve().parent.parent / "manifests/packages/releases.toml"
PLATFORMS = {
    "linux": r"manylinux\w*_x86_64",
    "arm": r"manylinux\w*_aarch64",
    "windows": r"win_amd64",
    "mac-intel": r"macosx\w*_(x86_64|universal2)",
    "mac-arm": r"macosx\w*_(arm64|universal2)",
}
PYTHONS = range(8, 20)


class Source(NamedTuple):
    project: str
    distribution: str  # that is installed
    since: str
    with_gpu_code: dict[str, str]  # by platform, the first series that is read; elsewhere it is a CPU build
    listed: str = ""  # the distribution that decides which Pythons it is for
    read: str = ""  # the one that has the code
    extra: str = ""


SOURCES = [
    Source("torch", "torch", "1.13", {"linux": "1.13", "arm": "2.11"}),
    Source("xgboost", "xgboost", "1.7", {"linux": "1.7", "arm": "3.0", "windows": "2.0"}),
    Source("xgboost", "xgboost-cu12", "3.4", {"linux": "3.4", "arm": "3.4"}),
    Source("xgboost", "xgboost-cu13", "3.1", {"linux": "3.1", "arm": "3.1"}),
    Source("xgboost", "xgboost-cpu", "2.1", {}),
    Source("onnxruntime", "onnxruntime-gpu", "1.18", {"linux": "1.18", "arm": "1.18", "windows": "1.18"}),
    Source("onnxruntime", "onnxruntime", "1.18", {}),
    Source("tensorflow", "tensorflow", "2.14", {"linux": "2.14"}),
    Source("tensorflow", "tensorflow-cpu", "2.14", {}),
    Source("jax", "jax", "0.4.30", {"linux": "0.4", "arm": "0.7"}, "jax-cuda12-plugin", "jax-cuda12-pjrt", "cuda12"),
    Source("jax", "jax", "0.7.2", {"linux": "0.7", "arm": "0.7"}, "jax-cuda13-plugin", "jax-cuda13-pjrt", "cuda13"),
    Source("jax", "jax", "0.4.30", {}, "jaxlib"),
    *(
        Source("cupy", f"cupy-cuda{major}x", "13.4", {"linux": "13.4", "arm": "13.6", "windows": "13.6"})
        for major in (11, 12, 13)
    ),
]


def pip(*arguments):
    command = [sys.executable, "-m", "pip", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


@cache
def wheels_of(distribution):
    """By version and platform: the wheels' tags, and the Pythons that they are for."""
    found = defaultdict(dict)
    for line in pip("index", "versions", "-vv", distribution).stdout.splitlines():
        file = re.search(r"/([\w.%+-]+\.whl)", line)
        if not file or "yanked" in line:
            continue
        _, version, _, tags = parse_wheel_filename(unquote(file[1]))
        limit = re.search(r"requires-python:([^)]*)", line)
        for tag in tags if not (version.is_prerelease or version.local) else ():
            for platform, pattern in PLATFORMS.items():
                for minor in PYTHONS if re.fullmatch(pattern, tag.platform) else ():
                    is_for_it = tag.interpreter in ("py3", f"cp3{minor}") and tag.abi in ("none", f"cp3{minor}")
                    if is_for_it and SpecifierSet(limit[1] if limit else "").contains(f"3.{minor}.9"):
                        found[version, platform].setdefault(minor, set()).add(tag.platform)
    return found


def best_of(tags):
    """Where a release has wheels for two C libraries, the one for the older may lack the GPU code."""
    return max(tags, key=lambda tag: (Version(platforms.parse(tag)[0].minimum or "0"), tag))


def keys_of_its_wheel(source, version, platform):
    distribution = source.read or source.distribution
    minor, tags = max(wheels_of(distribution)[version, platform].items())
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--no-deps", "--no-cache-dir", "--only-binary=:all:", "--ignore-requires-python", "--dest", folder]
        flags += [f"--python-version=3.{minor}", f"--platform={best_of(tags)}"]
        if (result := pip("download", *flags, f"{distribution}==={version}")).returncode:
            sys.exit(result.stderr[-1000:])
        facts = read_wheel(str(next(Path(folder).iterdir())), folder)
    return keys_of(Package(facts, Inventory({facts.name: facts})), source, platform)


def keys_of(package, source, platform):
    code = package.primary_libraries and package.primary_libraries[0].code
    if not code:
        return {}
    main, keys = (
        package.primary_libraries[0],
        {"cuda": code.toolkit, "sass": code.machine_code, "ptx": code.portable_code},
    )
    extras = [source.extra] if source.extra else package.extras_for(code.toolkit)
    system = {"sys_platform": "win32", "platform_system": "Windows"} if platform == "windows" else {}
    system |= {"platform_machine": "aarch64"} if platform == "arm" else {}
    required = [
        each.name
        for each in package.distribution.requirements
        if not each.marker or any(each.marker.evaluate(system | {"extra": extra}) for extra in ("", *extras))
    ]
    brings = sorted({wheel.family for wheel in map(wheels.parse, required) if wheel})
    if source.extra:  # its plugin's metadata has them
        brings = ["nvidia-cudnn", "nvidia-nccl", "nvidia-nvshmem"]
    later = package.opened_later([*package.project.opens, *package.project.may_open], main)
    needs = [] if extras or brings else [*filter(registry.is_vendor_library, main.library.needed), *later]
    return keys | {"extras": extras, "brings": brings, "needs": needs}


def rows_of(source, known):
    listed = wheels_of(source.listed or source.distribution)
    series = defaultdict(list)
    for version, platform in sorted(listed, reverse=True):
        if version >= Version(source.since):
            series[platform, version.release[:2]].append(version)
    for (platform, release), versions in series.items():
        has_code = platform in source.with_gpu_code and release >= Version(source.with_gpu_code[platform]).release
        key = source.distribution, source.extra, platform, str(versions[0])
        if has_code and key not in known:
            print(*key, flush=True)
            known[key] = keys_of_its_wheel(source, versions[0], platform)
        code = known[key] if has_code else {}
        if not code and (source.extra or re.search("-(gpu|cu)", source.distribution)):
            continue
        alike = defaultdict(list)
        for version in versions:
            pythons = listed[version, platform]
            upper = "" if max(pythons) == PYTHONS[-1] else f",<3.{max(pythons) + 1}"
            tag = best_of(pythons[max(pythons)])
            alike[f">=3.{min(pythons)}{upper}", tag].append(str(version))
        for (python, tag), same in alike.items():
            row = {"distribution": source.distribution, "versions": same, "python": python, "platform": tag}
            yield row | {
                name: list(value) if isinstance(value, tuple) else value for name, value in code.items() if value
            }


def already_read():
    known = {}
    for rows in tomlkit.parse(TARGET.read_text()).unwrap().values() if TARGET.exists() else ():
        for row in filter(lambda row: "cuda" in row, rows):
            extra = row["extras"][0] if row["distribution"] == "jax" else ""
            for platform in (name for name, pattern in PLATFORMS.items() if re.fullmatch(pattern, row["platform"])):
                code = {key: row[key] for key in ("cuda", "sass", "ptx", "extras", "brings", "needs") if key in row}
                known[row["distribution"], extra, platform, row["versions"][0]] = code
    return known


def line_for(row):
    table = tomlkit.inline_table()
    table.update(row)
    return f"    {table.as_string()},\n"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--all", action="store_true")
    parser.add_argument("--without-makers", action="store_true")
    arguments = parser.parse_args()
    known = {} if arguments.all else already_read()
    lines = defaultdict(dict)
    for source in SOURCES:
        lines[source.project] |= dict.fromkeys(map(line_for, rows_of(source, known)))
    tables = "".join(f"\n{project} = [\n{''.join(rows)}]\n" for project, rows in lines.items())
    TARGET.write_text(f"# Written by ci/packages.py from the wheels themselves. Do not edit.\n{tables}")
    if not arguments.without_makers:
        torch_variants.main()


if __name__ == "__main__":
    main()
