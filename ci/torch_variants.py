"""Adds to manifests/packages/pytorch.toml the variants of torch on its makers' indexes that have not been read yet.

ci/packages.py runs this last. Of each minor series one wheel is read, and its other patches are taken to be alike.
FLAVORMAN_TORCH_INDEX and FLAVORMAN_AMD_INDEX name mirrors.
"""

import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from functools import cache
from pathlib import Path
from urllib.parse import unquote

import tomlkit
from packaging.specifiers import SpecifierSet
from packaging.utils import parse_wheel_filename

from flavorman._packages.facts.torch_variants import PLATFORMS
from flavorman._packages.facts.wheel import read_wheel
from flavorman._packages.families import indexes, torch
from flavorman._packages.families.package import Package
from flavorman._packages.judge.device_wheels import with_available_targets
from flavorman._packages.model.inventory import Inventory

TARGET = Path(__file__).resolve().parent.parent / "manifests/packages/pytorch.toml"
OLDEST = "2.6"


def pip(*arguments):
    return subprocess.run([sys.executable, "-m", "pip", *arguments], capture_output=True, text=True)


@cache
def wheels_on(index, project):
    """Returns a tag of one wheel for each version and platform. An index's top page for a project has every flavor."""
    listing = pip("index", "versions", "-vv", "--pre", "--no-index", f"--find-links={page_of(index, project)}", project)
    found = {}
    for file in re.findall(r"/([\w.%+-]+\.whl)", listing.stdout):
        _, version, _, tags = parse_wheel_filename(unquote(file))
        for tag in tags if indexes.source_of(f"{project}=={version}") and not version.is_devrelease else ():
            for platform in (name for name, pattern in PLATFORMS.items() if re.fullmatch(pattern, tag.platform)):
                found[version, platform] = tag
    return found


def page_of(index, project):
    return f"{indexes.indexes()[index].location}/{project}/"


def package_in(index, project, version, platform):
    tag = wheels_on(index, project)[version, platform]
    python = [f"--python-version={tag.interpreter[2:]}", f"--abi={tag.abi}"] if tag.interpreter.startswith("cp") else []
    with tempfile.TemporaryDirectory() as folder:
        options = ["--no-deps", "--no-index", "--no-cache-dir", "--only-binary=:all:", "--ignore-requires-python"]
        options += [
            f"--find-links={page_of(index, project)}",
            f"--platform={tag.platform}",
            f"--dest={folder}",
            *python,
        ]
        if (result := pip("download", *options, f"{project}==={version}")).returncode:
            sys.exit(result.stderr[-1000:])
        facts = read_wheel(str(next(Path(folder).iterdir())), folder)
    return Package(facts, Inventory({facts.name: facts}))


def keys_of(package):
    if not package.primary_libraries or not (code := package.primary_libraries[0].code):
        return {}
    toolkit = package.distribution.cuda or package.distribution.variant.removeprefix("rocm").removeprefix("xpu")
    targets = " ".join(with_available_targets(package, code).targets)
    return {key: value for key, value in {"toolkit": toolkit, "targets": targets}.items() if value}


def new_rows(index, known):
    def is_known(version, platform):
        alike = [row for row in known if row.get("read") and row["flavor"] == version.local and platform in row["on"]]
        return any(version.public in SpecifierSet(row["releases"]) for row in alike)

    if not wheels_on(index, torch.NAME):
        sys.exit(f"{indexes.indexes()[index].title} lists no torch, or cannot be reached. Nothing was changed.")
    series = defaultdict(list)
    for version, platform in sorted(wheels_on(index, torch.NAME), reverse=True):
        if version.public in SpecifierSet(f">={OLDEST}", prereleases=False) and not is_known(version, platform):
            series[version.local, platform, version.release[:2]].append(version)
    for (flavor, platform, _), versions in series.items():
        print(torch.NAME, versions[0], platform, flush=True)
        keys = keys_of(package_in(index, torch.NAME, versions[0], platform)) if flavor != "cpu" else {}
        if "targets" in keys or flavor == "cpu":  # one whose code cannot be read cannot be planned for
            row = {"flavor": flavor, "on": [platform], "releases": f">={versions[-1].public},<={versions[0].public}"}
            yield versions, platform, row | keys | {"index": index, "read": True}


def companions_of(index, version, platform):
    """Takes the newest of each, in the same flavor, whose metadata accepts that torch."""
    found = {}
    for project in torch.COMPANIONS:
        alike = [each for each, on in wheels_on(index, project) if (each.local, on) == (version.local, platform)]
        for candidate in sorted(alike, reverse=True):
            requirements = package_in(index, project, candidate, platform).distribution.requirements
            if all(version in each.specifier for each in requirements if each.name == torch.NAME):
                found[project] = candidate.public
                break
    return found


def inline(keys):
    table = tomlkit.inline_table()
    table.update(keys)
    return table


def main(target=TARGET):
    document = tomlkit.parse(Path(target).read_text())
    for index in indexes.indexes():
        for versions, platform, row in list(new_rows(index, document["variants"].unwrap())):
            document["variants"].append(inline(row))
            for version in versions:
                name = str(version) if index == indexes.AMD else version.public  # AMD numbers them in its own way
                if name not in document["companions"] and (companions := companions_of(index, version, platform)):
                    document["companions"][name] = inline(companions)
    Path(target).write_text(tomlkit.dumps(document))


if __name__ == "__main__":
    main(*sys.argv[1:])
