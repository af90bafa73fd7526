"""Regenerates the shipped manifests from ci/catalogue.txt.

python ci/catalogue.py            adds the packages that the manifests lack
python ci/catalogue.py --all      reads every artifact again (about 17 GB of downloads, one at a time)
"""

import argparse
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from packaging.version import Version

from flavorman import Host
from flavorman._engines.publish import releases
from flavorman._ground.manifests.read import read_manifest
from flavorman._ground.model.conda import subdir_for
from flavorman._ground.store.transfer import sha256_of_file
from flavorman._ground.store.transports import conda

ROOT = Path(__file__).resolve().parent.parent
MANIFESTS = ROOT / "manifests"

# Newest first, as pip prefers: XGBoost's wheels for older systems have no GPU code.
MANYLINUX = [*(f"manylinux_2_{n}" for n in range(39, 4, -1)), "manylinux2014", "manylinux2010", "manylinux1"]
# What pip is asked for, and what the wheel's name then ends with.
PLATFORMS = {
    "linux": ([f"{tag}_x86_64" for tag in MANYLINUX], r"linux[\w.]*_x86_64"),
    "arm": ([f"{tag}_aarch64" for tag in MANYLINUX], r"_aarch64"),
    "windows": (["win_amd64"], r"win_amd64"),
    "mac-intel": (["macosx_15_0_x86_64"], r"macosx\w*_(x86_64|universal2)"),
    "mac-arm": (["macosx_15_0_arm64"], r"macosx\w*_(arm64|universal2)"),
}
SYSTEMS = {
    "linux": ("linux", "x86_64"),
    "arm": ("linux", "aarch64"),
    "windows": ("windows", "x86_64"),
    "mac-intel": ("macos", "x86_64"),
    "mac-arm": ("macos", "aarch64"),
}
SUBDIRS = {platform: subdir_for(*system) for platform, system in SYSTEMS.items()}
PYTHONS = ("3.12", "3.11")


def listed(folder=MANIFESTS):
    text = re.sub(r"\n +", " ", (ROOT / "ci" / "catalogue.txt").read_text())
    for line in text.splitlines():
        first, *flags = shlex.split(line, comments=True) or [None]
        if first and first.startswith("["):
            manifest, common = folder / first.strip("[]"), flags
        elif first:
            platform = flags.pop(0)[1:] if flags and flags[0].startswith("@") else "linux"
            yield manifest, first, platform, [*common, *flags]


def wheel_pattern(requirement, platform):
    name, version = requirement.split("==")
    return rf"{name.replace('-', '_')}-{re.escape(version)}-[\w.-]*{PLATFORMS[platform][1]}\.whl"


def download(requirement, tags, folder):
    command = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--no-cache-dir", "--dest", folder]
    command += ["--only-binary=:all:", "--ignore-requires-python", requirement]
    command += [f"--platform={tag}" for tag in tags]
    for python in PYTHONS:
        result = subprocess.run([*command, f"--python-version={python}"], capture_output=True, text=True)
        if result.returncode == 0:
            return
    sys.exit(f"pip cannot download {requirement} for {tags[0]}:\n{result.stderr[-1000:]}")


def add_conda_package(manifest, requirement, platform, flags, again):
    channel, _, file = requirement.partition("::")
    if file in manifest.read_text() and not again:
        return
    with tempfile.TemporaryDirectory() as scratch:
        add(manifest, Path(conda.download(channel, SUBDIRS[platform], file, scratch)), ["--channel", channel, *flags])


def add_conda_release(manifest, requirement, platform, flags, again):
    """Adds the builds of one version that `flavorman update` would take, for those whose files are not known here."""
    package, version = requirement.split("==")
    system, arch = SYSTEMS[platform]
    with tempfile.TemporaryDirectory() as scratch:
        listed = next(
            releases.listings(package, Host(os=system, arch=arch), read_manifest(str(manifest)).builds, scratch)
        )
    files = [release.file for release in listed if release.version == Version(version)]
    if not files:
        print(f"The channel has no {requirement} for {SUBDIRS[platform]} here, so it is passed over.", file=sys.stderr)
    for file in files:
        toolkit = ["--cuda", cuda] if (cuda := releases.cuda_in_name(file)) else []
        add_conda_package(manifest, f"{package.partition('::')[0]}::{file}", platform, [*flags, *toolkit], again)


def add(manifest, artifact, flags):
    # `manifest add` leaves an entry as it is while its hash is the same.
    digest = sha256_of_file(artifact)
    manifest.write_text(manifest.read_text().replace(digest, "0" * len(digest)))
    subprocess.run(
        [sys.executable, "-m", "flavorman", "manifest", "add", manifest, artifact, *flags], check=True, cwd=ROOT
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--all", nargs="?", const=".", metavar="PATTERN", help="read again the lines that match")
    parser.add_argument("--wheels", metavar="DIR", help="look for the wheels here first, and leave them here")
    parser.add_argument("--manifests", metavar="DIR", type=Path, default=MANIFESTS, help="change the copies there")
    arguments = parser.parse_args()
    for manifest, requirement, platform, flags in listed(arguments.manifests):
        again = re.search(arguments.all or "^$", f"{requirement} @{platform}")
        if "::" in requirement:
            (add_conda_release if "==" in requirement else add_conda_package)(
                manifest, requirement, platform, flags, again
            )
            continue
        pattern = re.compile(wheel_pattern(requirement, platform))
        known = pattern.search(manifest.read_text())
        if known and not again:
            continue
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(arguments.wheels or scratch)
            if not any(pattern.fullmatch(path.name) for path in folder.iterdir()):
                # A release may have several wheels for a platform, and the one that is listed is meant.
                its_tags = known and known[0].removesuffix(".whl").rpartition("-")[2].split(".")
                download(requirement, its_tags or PLATFORMS[platform][0], folder)
            wheel = next(path for path in folder.iterdir() if pattern.fullmatch(path.name))
            add(manifest, wheel, ["--from-index", *flags])


if __name__ == "__main__":
    main()
