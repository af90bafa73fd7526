"""Gets a wheel by running pip, so that the user's index, credentials, certificates and proxy all apply."""

import os
import re
from collections.abc import Iterator

from packaging.utils import parse_wheel_filename

from flavorman._base import settings
from flavorman._base.children.launch import Child
from flavorman._base.deadline import Deadline
from flavorman._base.words import redact
from flavorman._model.manifest import Artifact
from flavorman._store.faults import Cancelled, SourceDown, Unavailable
from flavorman._store.transfer import Transfer
from flavorman._store.transports import pip_child

# Settings meant for installing would stop a download. The environment beats pip's configuration files.
_NEUTRAL = {
    "PIP_CONSTRAINT": os.devnull,
    "PIP_REQUIREMENT": os.devnull,
    "PIP_REQUIRE_VIRTUALENV": "0",
    "PIP_QUIET": "0",
    "PIP_VERBOSE": "0",
}
_UNREACHABLE = re.compile(r"connection broken by '(\w+)|(Could not fetch URL|ReadTimeoutError)")


def download_wheel(artifact: Artifact, folder: str, transfer: Transfer) -> str:
    """Returns the wheel's path, under `folder`."""
    name, version, _, tags = parse_wheel_filename(artifact.file)
    requirement, destination = os.path.join(folder, "requirement.txt"), os.path.join(folder, "wheel")
    with open(requirement, "w") as file:
        file.write(f"{name}=={version} --hash=sha256:{artifact.sha256}\n")
    arguments = [
        *("download", "--no-deps", "--only-binary=:all:", "--require-hashes", "--ignore-requires-python"),
        *("--no-cache-dir", "--no-input", "--no-color", "--disable-pip-version-check", "--progress-bar=raw"),
        *("--requirement", requirement, "--dest", destination),
        *_tag_arguments({(tag.interpreter, tag.abi, tag.platform) for tag in tags}),
    ]

    silence = Deadline(settings.stall_timeout())

    def watch(output: bytes) -> None:
        silence.restart()
        for done in re.findall(rb"Progress ([0-9]+) of", output)[-1:]:
            transfer.on_progress(min(int(done), artifact.size))

    variables = _NEUTRAL | dict.fromkeys(("TMPDIR", "TEMP", "TMP"), folder)
    with Child(pip_child.main, arguments, variables, watch, needs_real_python=True) as child:
        for status in child.messages(silence):
            if transfer.cancel.is_set():
                raise Cancelled
            if status.has_succeeded:
                break
        else:
            if child.timed_out:
                raise SourceDown(
                    f"pip made no progress for {silence.seconds:g} s; if it is only slow, raise FLAVORMAN_STALL_TIMEOUT"
                )
            ending = child.ending()
            raise _failure(child.output(), f"{name}=={version}", ending)
    return os.path.join(destination, os.listdir(destination)[0])


def _tag_arguments(tags: set[tuple[str, str, str]]) -> Iterator[str]:
    """The libraries do not care which Python a wheel names, so pip is told to be the one that it does."""
    interpreter, abi, _ = max(tags)
    if match := re.fullmatch(r"(cp|py)3([0-9]+)", interpreter):
        yield from (f"--implementation={match[1]}", f"--python-version=3.{match[2]}", f"--abi={abi}")
    yield from (f"--platform={platform}" for platform in sorted({platform for _, _, platform in tags}))


def _failure(output: str, requirement: str, ending: str) -> Exception:
    if "No space left" in output or "Disk quota exceeded" in output:
        return OSError(28, "No space left on device")
    if "DO NOT MATCH THE HASHES" in output:
        return Unavailable(f"its {requirement} has another SHA-256 than the manifest gives")
    if match := _UNREACHABLE.search(output):
        advice = "check pip's index, proxy and certificates (`pip config list`), or set FLAVORMAN_MIRROR"
        return SourceDown(f"it cannot be reached ({match[1] or match[2]}); {advice}")
    if "No matching distribution" in output:
        return Unavailable(f"it does not offer {requirement}; check pip's index (`pip config list`)")
    lines = [line for line in output.splitlines() if line.strip() and not line.startswith("Progress ")]
    errors = [line for line in lines if line.startswith("ERROR")] or lines
    return Unavailable(f"pip {ending}: {redact(' '.join(errors[-2:]))[:500].rstrip('.')}")
