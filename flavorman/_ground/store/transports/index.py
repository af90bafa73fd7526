"""Gets a wheel by running pip, so that the user's index, credentials, certificates and proxy all apply."""

import glob
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from threading import Event
from typing import NamedTuple

from packaging.utils import parse_wheel_filename

from flavorman._ground.base import settings
from flavorman._ground.base.children.launch import Child
from flavorman._ground.base.deadline import Deadline
from flavorman._ground.base.words import shortened
from flavorman._ground.model.manifest import Artifact
from flavorman._ground.store.background import Background
from flavorman._ground.store.faults import Cancelled, SourceDown, Unavailable, WrongBytes
from flavorman._ground.store.transfer import CHUNK, Transfer
from flavorman._ground.store.transports import pip_child, uv_settings

# These neutralise settings that are meant for installing, and would stop a download. Variables override pip's
# configuration files.
_NEUTRAL = {
    "PIP_CONSTRAINT": os.devnull,
    "PIP_REQUIREMENT": os.devnull,
    "PIP_REQUIRE_VIRTUALENV": "0",
    "PIP_NO_REQUIRE_HASHES": "0",
    "PIP_QUIET": "0",
    "PIP_VERBOSE": "0",
}
_ANY_WHEEL = ("--only-binary=:all:", "--ignore-requires-python", "--no-color", "--disable-pip-version-check")
_DOWNLOAD = ("download", "--no-deps", "--no-cache-dir", "--progress-bar=raw", *_ANY_WHEEL)
_POLL_SECONDS = 0.02
_OWN_INDEX = re.compile(r"^(global|download|:env:)\.(index-url='.+'|no-index='(1|true|yes|on)')", re.M | re.I)
_UNREACHABLE = re.compile(r"connection broken by '(\w+)|(ReadTimeoutError)|Could not fetch URL \S+ (?!404)(.+) - skip")
_HTTP_STATUS = re.compile(r"\b([45][0-9][0-9]) (?:Client Error|Server Error|error responses)")
_STATUS_ADVICE = {
    401: "give credentials in the index's URL, ~/.netrc or keyring",
    403: "check the credentials in the index's URL, ~/.netrc or keyring",
    407: "put the proxy's credentials in HTTPS_PROXY",
}


class _NotOffered(Unavailable):
    """Raised when the index does not have the requirement."""

    pass


class _Failed(NamedTuple):
    """How pip ended, and what it printed."""

    ending: str
    output: str


def download_wheel(artifact: Artifact, folder: str, transfer: Transfer) -> None:
    """Downloads a wheel with pip, and fills the transfer from pip's own file as that file grows.

    That lets the wheel be hashed and inflated during the download.
    """
    name, version, _, tags = parse_wheel_filename(artifact.file)
    requirement, destination = os.path.join(folder, "requirement.txt"), os.path.join(folder, "wheel")
    with open(requirement, "w") as file:
        file.write(f"{name}=={version} --hash=sha256:{artifact.sha256}\n")
    arguments = [
        *(*_DOWNLOAD, "--require-hashes"),
        *("--requirement", requirement, "--dest", destination),
        *_tag_arguments({(tag.interpreter, tag.abi, tag.platform) for tag in tags}),
    ]

    def watch(output: bytes) -> None:
        for done in re.findall(rb"Progress ([0-9]+) of", output)[-1:]:
            transfer.on_progress(min(int(done), artifact.size))

    from_uv, advice = _settings_from_uv(folder, transfer.cancel)
    stop = Event()
    pip = Background(lambda: _run_pip([*arguments, *from_uv], folder, stop, watch))
    try:
        transfer.write(transfer.parts[0], _as_it_arrives(artifact, folder, pip, transfer.cancel))
    finally:
        stop.set()  # once the last byte is here, pip would only hash and copy the file
        pip.wait()
    if transfer.received < artifact.size and (failed := pip.result()):
        raise _failure(failed, f"{name}=={version}", advice)


def _as_it_arrives(artifact: Artifact, folder: str, pip: Background[_Failed | None], cancel: Event) -> Iterator[bytes]:
    """Yields the wheel's bytes from pip's temporary file.

    If pip keeps no such file, as for a wheel in a local folder, the finished wheel is read instead.
    """
    position, has_ended = 0, False
    while position < artifact.size and not has_ended:
        if cancel.is_set():
            raise Cancelled
        has_ended = not pip.is_running
        if has_ended:
            paths = [] if pip.result() else _files_in(folder, "wheel")
        else:
            paths = [path for path in _files_in(folder, "pip-unpack-") if os.path.basename(path) == artifact.file]
        for path in paths[:1]:
            # pip may remove the file at any moment.
            with suppress(FileNotFoundError, PermissionError), open(path, "rb", buffering=0) as file:
                file.seek(position)
                while chunk := file.read(CHUNK):
                    position += len(chunk)
                    yield chunk
        pip.wait(_POLL_SECONDS)


def _files_in(folder: str, prefix: str) -> list[str]:
    """Lists the files in the subfolders whose names have this prefix."""
    return glob.glob(os.path.join(glob.escape(folder), f"{prefix}*", "*"))


def download_by_name(requirement: str, platforms: list[str], python: str, folder: str) -> str:
    """Downloads a wheel whose hash is not known yet, and returns its path. pip checks it against the index's hash."""
    destination = os.path.join(folder, "wheel")
    _ask([*_DOWNLOAD, "--dest", destination], requirement, platforms, python, folder)
    return os.path.join(destination, os.listdir(destination)[0])


def versions_of(name: str, platforms: list[str], python: str, folder: str) -> list[str]:
    """Lists a project's versions that have a wheel for this platform and Python, and are not yanked."""
    try:
        output = _ask(["index", "versions", "--pre", "--no-cache-dir", *_ANY_WHEEL], name, platforms, python, folder)
    except _NotOffered:
        return []
    listed = re.search(r"Available versions: (.*)", output)
    return listed[1].strip().split(", ") if listed else []


def _ask(command: list[str], requirement: str, platforms: list[str], python: str, folder: str) -> str:
    output: list[bytes] = []
    from_uv, advice = _settings_from_uv(folder, Event())
    target = [f"--python-version={python}", *(f"--platform={platform}" for platform in platforms)]
    if failed := _run_pip([*command, *target, *from_uv, requirement], folder, Event(), output.append):
        raise _failure(failed, requirement, advice)
    return b"".join(output).decode(errors="replace")


def _settings_from_uv(folder: str, cancel: Event) -> tuple[list[str], str]:
    """Returns uv's settings as pip's options, unless pip has an index of its own, and advice in case of failure."""
    advice = "check pip's index, proxy and certificates (`pip config list`), or set FLAVORMAN_MIRROR"
    try:
        options = uv_settings.pip_options()
    except Unavailable as problem:
        return [], f"{problem}; {advice}"
    if options:
        listing: list[bytes] = []
        _run_pip(["config", "list"], folder, cancel, listing.append)
        if not _OWN_INDEX.search(b"".join(listing).decode(errors="replace")):
            return options, "pip has no index of its own and took uv's: check uv's settings, or set FLAVORMAN_MIRROR"
    return [], advice


def _run_pip(arguments: list[str], folder: str, cancel: Event, watch: Callable[[bytes], None]) -> _Failed | None:
    """Runs pip in a child, and passes its output to `watch`. Returns None if it succeeds."""
    silence = Deadline(settings.stall_timeout())

    def on_output(output: bytes) -> None:
        silence.restart()
        watch(output)

    variables = _NEUTRAL | dict.fromkeys(("TMPDIR", "TEMP", "TMP"), folder)
    with Child(pip_child.main, arguments, variables, on_output, needs_real_python=True) as child:
        for status in child.messages(silence):
            if cancel.is_set():
                raise Cancelled
            if status.has_succeeded:
                return None
        if child.timed_out:
            raise SourceDown(
                f"pip made no progress for {silence.seconds:g} s; if it is only slow, raise FLAVORMAN_STALL_TIMEOUT"
            )
        return _Failed(child.ending(), child.output())


def _tag_arguments(tags: set[tuple[str, str, str]]) -> Iterator[str]:
    """Yields the options that make pip accept a wheel with these tags.

    The libraries inside work with any Python, so pip is told to act for the Python that the wheel names.
    """
    interpreter, abi, _ = max(tags)
    if match := re.fullmatch(r"(cp|py)3([0-9]+)", interpreter):
        yield from (f"--implementation={match[1]}", f"--python-version=3.{match[2]}", f"--abi={abi}")
    yield from (f"--platform={platform}" for platform in sorted({platform for _, _, platform in tags}))


def _failure(failed: _Failed, requirement: str, advice: str) -> Exception:
    """Returns the exception that explains a failed run of pip."""
    ending, output = failed
    if "No space left" in output or "Disk quota exceeded" in output:
        return OSError(28, "No space left on device")
    if "DO NOT MATCH THE HASHES" in output:
        return WrongBytes(f"its {requirement} has another SHA-256 than the manifest gives")
    # An index answers 404 for a project that it lacks, but not for a file that it has just listed.
    lacks_project = "No matching distribution" in output
    statuses = [int(status) for status in _HTTP_STATUS.findall(output) if status != "404" or not lacks_project]
    if statuses:
        from http.client import responses

        answer = f"it answered HTTP {statuses[0]} {responses.get(statuses[0], '')}".strip()
        failure = SourceDown if statuses[0] > 500 else Unavailable
        return failure(f"{answer}; {_STATUS_ADVICE.get(statuses[0], advice)}")
    if match := _UNREACHABLE.search(output):
        reason = next(filter(None, match.groups()))
        return SourceDown(f"it cannot be reached ({reason.strip()}); {advice}")
    if lacks_project:
        return _NotOffered(f"it does not offer {requirement}; {advice}")
    lines = [line for line in output.splitlines() if line.strip() and not line.startswith("Progress ")]
    errors = [line for line in lines if line.startswith("ERROR")] or lines
    return Unavailable(f"pip {ending}: {shortened(' '.join(errors[-2:]), 500).rstrip('.')}")
