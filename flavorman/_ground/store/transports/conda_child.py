"""Runs a conda client, or py-rattler, in a child. It installs nothing, and writes only under one folder."""

import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple
from urllib.parse import urljoin

from flavorman._ground.base.words import shortened
from flavorman._ground.store.transports.conda_folders import copies_of
from flavorman._ground.system import system

# Without these, the solver would check a package against this machine, which may not be the machine that it is for.
_ANY_MACHINE = {"glibc": "2.99", "cuda": "99.0", "osx": "99.0", "linux": "99.0"}

_ASK_CONDA = """
import sys
from conda.base.context import reset_context
from conda.gateways.connection.download import download
reset_context()
download(*sys.argv[1:])
"""


class CondaTask(NamedTuple):
    """What the child is to do. `client` is the path of a conda client, or None for py-rattler."""

    action: Literal["download", "search", "solve", "list folders"]
    client: str | None
    channel: str
    subdir: str
    spec: str
    file: str
    folder: str


class Record(NamedTuple):
    """One package in a channel's index."""

    name: str
    version: str
    build: str
    build_number: int
    file: str
    size: int
    sha256: str
    subdir: str


class Working(NamedTuple):
    """A report of progress."""

    total: int  # the bytes written so far
    largest: int  # the size of the largest file


class CondaResult(NamedTuple):
    path: str = ""
    records: list[Record] = []  # noqa: RUF012
    folders: list[str] = []  # noqa: RUF012
    failure: str = ""


def main(task: CondaTask, send: Callable[[Working | CondaResult], None]) -> None:
    def report_progress() -> None:
        while True:
            time.sleep(0.25)
            sizes = _sizes_under(task.folder)
            send(Working(sum(sizes), max(sizes, default=0)))

    threading.Thread(target=report_progress, daemon=True).start()
    try:
        send(_with_client(task) if task.client else _with_rattler(task))
    except Exception as error:  # py-rattler has an exception for each cause, with no common base
        send(CondaResult(failure=shortened(" ".join(str(error).split()), 400).rstrip(".") or type(error).__name__))


def _with_client(task: CondaTask) -> CondaResult:
    """Runs the task on the named channel, and if that fails, on the user's own channels.

    The user may have set up the same channel under another name. The hash is checked in either case.
    """
    if task.action == "list folders":
        return CondaResult(folders=_package_folders(_client_info(task)))
    first = _run(task, ["--override-channels", "--channel", task.channel])
    has_own_channels = first.failure and _own_channels(task) not in ([], [task.channel])
    second = _run(task, []) if has_own_channels else first
    return first if second.failure else second


def _own_channels(task: CondaTask) -> list[str]:
    show = ["config", "--show", "channels"] if _is_conda(task) else ["config", "list", "channels"]
    channels = _json_in(_client_output(task, [*show, "--json"]).stdout).get("channels") or []
    return [channel for channel in channels if channel not in ("defaults", "nodefaults")]


def _run(task: CondaTask, channels: list[str]) -> CondaResult:
    # An empty environment is made by hand, since `create` would add it to the user's list of environments.
    prefix = Path(task.folder, "prefix")
    (prefix / "conda-meta").mkdir(parents=True, exist_ok=True)
    (prefix / "conda-meta" / "history").touch()
    install = ["install", "--yes", "--prefix", str(prefix)]
    arguments = {
        "download": [*install, "--no-deps", "--download-only"],
        "solve": [*install, "--dry-run"],
        "search": ["search"],
    }
    result = _client_output(task, [*arguments[task.action], "--json", *channels, task.spec])
    answer = _json_in(result.stdout)
    if task.action == "download":
        if not result.returncode and not _downloaded(task):
            result = _force_download(task, [*arguments[task.action], "--json", *channels, task.spec])
        if path := _downloaded(task):
            return CondaResult(path)
    elif not result.returncode:
        listed = answer.get("actions", {}).get("LINK") or answer.get("result", {}).get("pkgs") or answer.get(task.spec)
        fetched = {each["name"]: each for each in answer.get("actions", {}).get("FETCH", [])}
        return CondaResult(records=[_record(each | fetched.get(each["name"], {})) for each in listed or []])
    complaint = answer.get("solver_problems") or answer.get("message") or result.stderr.strip().splitlines()[-3:]
    lines = complaint if isinstance(complaint, list) else [complaint]
    on_one_line = " ".join(" ".join(map(str, lines)).split())
    text = shortened(on_one_line, 400)
    return CondaResult(
        failure=f"{os.path.basename(task.client or '')} says: {text or 'it has no such file'}".rstrip(".")
    )


def _downloaded(task: CondaTask) -> str | None:
    return next(copies_of(task.file, [os.path.join(task.folder, "packages")]), None)


def _force_download(task: CondaTask, arguments: list[str]) -> "subprocess.CompletedProcess[str]":
    """Downloads the archive of a package that the client already has unpacked.

    A client downloads nothing that its own folders hold unpacked, and only the archive can be verified. No setting
    takes those folders off a client's list. So mamba gets copies of its configuration files without them, and conda is
    asked for the one URL. Either way the user's mirrors, proxies and credentials apply.
    """
    info = _client_info(task)
    if python := info.get("sys.executable"):
        stem = task.file.removesuffix(".conda").removesuffix(".tar.bz2")
        unpacked = next(copies_of(stem, _package_folders(info)))
        url = json.loads(Path(unpacked, "info", "repodata_record.json").read_bytes())["url"]
        path = Path(task.folder, "packages", task.file)
        path.parent.mkdir(exist_ok=True)
        return _client_output(task._replace(client=python), ["-Ic", _ASK_CONDA, urljoin(url, task.file), str(path)])
    copies = []
    for original in info.get("populated config files", []):
        descriptor, copy = tempfile.mkstemp(".yml", dir=task.folder)  # only this user can read the copy
        with open(descriptor, "wb") as file:
            file.write(Path(original).read_bytes().replace(b"pkgs_dirs", b"unused_folders"))
        copies.append(copy)
    return _client_output(task, [*arguments, *(["--rc-file", *copies] if copies else [])])


def _client_info(task: CondaTask) -> Any:
    return _json_in(_client_output(task._replace(action="list folders"), ["info", "--json"]).stdout)


def _package_folders(info: Any) -> list[str]:
    return list(info.get("pkgs_dirs") or info.get("package cache") or [])


def _client_output(task: CondaTask, arguments: list[str]) -> "subprocess.CompletedProcess[str]":
    variables = {f"CONDA_OVERRIDE_{name.upper()}": version for name, version in _ANY_MACHINE.items()}
    variables |= {"CONDA_PKGS_DIRS": os.path.join(task.folder, "packages"), "CONDA_SUBDIR": task.subdir}
    return subprocess.run(
        [task.client or "", *arguments],
        env=os.environ | ({} if task.action == "list folders" else variables),
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        preexec_fn=system.die_with_parent if sys.platform == "linux" else None,
    )


def _is_conda(task: CondaTask) -> bool:
    return os.path.basename(task.client or "").lower().startswith("conda")


def _json_in(text: str) -> Any:
    with suppress(ValueError):
        found, _ = json.JSONDecoder().raw_decode(text[text.index("{") :])
        return found
    return {}


def _record(keys: dict[str, Any]) -> Record:
    return Record(
        name=keys["name"],
        version=keys["version"],
        build=keys.get("build") or keys.get("build_string") or "",
        build_number=keys.get("build_number") or 0,
        file=keys.get("fn") or "",
        size=keys.get("size") or 0,
        sha256=keys.get("sha256") or "",
        subdir=keys.get("subdir") or "",
    )


def _with_rattler(task: CondaTask) -> CondaResult:
    import asyncio

    import rattler
    from rattler.package_streaming import download_to_path

    alias = _channel_alias()
    channel = rattler.Channel(task.channel, rattler.ChannelConfig(alias.rstrip("/") + "/") if alias else None)
    client = rattler.Client.default_client()
    if task.action == "download":
        path = os.path.join(task.folder, task.file)
        url = f"{str(channel.base_url).rstrip('/')}/{task.subdir}/{task.file}"
        if url.startswith("file:"):
            from urllib.request import url2pathname

            return CondaResult(url2pathname(url.removeprefix("file://")))
        asyncio.run(download_to_path(client, url, Path(path)))
        return CondaResult(path)
    gateway = rattler.Gateway(cache_dir=Path(task.folder, "index"), client=client)
    subdirs: Any = [task.subdir, "noarch"]
    if task.action == "search":
        found = [
            each
            for listed in asyncio.run(gateway.query([channel], subdirs, [task.spec], recursive=False))
            for each in listed
        ]
    else:
        machine = [
            rattler.GenericVirtualPackage(
                rattler.PackageName(f"__{name}"), rattler.Version(version), rattler.BuildString("0")
            )
            for name, version in (_ANY_MACHINE | {"unix": "0", "win": "0"}).items()
        ]
        exactly = "{} =={} {}".format(*task.spec.split("="))  # py-rattler does not parse NAME=VERSION=BUILD
        found = asyncio.run(rattler.solve([channel], [exactly], gateway, subdirs, virtual_packages=machine))
    return CondaResult(records=[_record(json.loads(each.to_json()) | {"fn": each.file_name}) for each in found])


def _channel_alias() -> str | None:
    """Returns conda's `channel_alias`, which names a mirror. py-rattler reads none of conda's settings itself."""
    if alias := os.environ.get("CONDA_CHANNEL_ALIAS"):
        return alias
    for path in filter(None, [os.environ.get("CONDARC"), os.path.expanduser("~/.condarc"), "/etc/conda/.condarc"]):
        with suppress(OSError), open(path, encoding="utf-8", errors="replace") as file:
            if match := re.search(r"(?m)^channel_alias:\s*['\"]?([^\s'\"]+)", file.read()):
                return match[1]
    return None


def _sizes_under(root: str) -> list[int]:
    sizes = []
    for folder, _, files in os.walk(root):
        for file in files:
            with suppress(OSError):
                sizes.append(os.lstat(os.path.join(folder, file)).st_size)
    return sizes
