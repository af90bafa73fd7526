"""Runs a conda client, or py-rattler, in a child. Nothing is installed, and all that is written is under one folder."""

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

# The solver would otherwise hold a package against this machine, which may not be the one that it is for.
_ANY_MACHINE = {"glibc": "2.99", "cuda": "99.0", "osx": "99.0", "linux": "99.0"}

_ASK_CONDA = """
import sys
from conda.base.context import reset_context
from conda.gateways.connection.download import download
reset_context()
download(*sys.argv[1:])
"""


class CondaTask(NamedTuple):
    action: Literal["download", "search", "solve", "list folders"]
    client: str | None
    channel: str
    subdir: str
    spec: str
    file: str
    folder: str


class Record(NamedTuple):
    name: str
    version: str
    build: str
    build_number: int
    file: str
    size: int
    sha256: str
    subdir: str


class Working(NamedTuple):
    total: int  # of the bytes that have been written
    largest: int  # of a file


class CondaResult(NamedTuple):
    path: str = ""
    records: list[Record] = []  # noqa: RUF012
    folders: list[str] = []  # noqa: RUF012
    failure: str = ""


def main(order: CondaTask, send: Callable[[Working | CondaResult], None]) -> None:
    def keep_in_touch() -> None:
        while True:
            time.sleep(0.25)
            sizes = _sizes_under(order.folder)
            send(Working(sum(sizes), max(sizes, default=0)))

    threading.Thread(target=keep_in_touch, daemon=True).start()
    try:
        send(_with_client(order) if order.client else _with_rattler(order))
    except Exception as error:  # py-rattler has an exception for each cause, with no common base
        send(CondaResult(failure=shortened(" ".join(str(error).split()), 400).rstrip(".") or type(error).__name__))


def _with_client(order: CondaTask) -> CondaResult:
    """The channel may be one that the user has set up under another name; the hash decides in any case."""
    if order.action == "list folders":
        return CondaResult(folders=_package_folders(_about_the_client(order)))
    first = _run(order, ["--override-channels", "--channel", order.channel])
    has_own_channels = first.failure and _own_channels(order) not in ([], [order.channel])
    second = _run(order, []) if has_own_channels else first
    return first if second.failure else second


def _own_channels(order: CondaTask) -> list[str]:
    show = ["config", "--show", "channels"] if _is_conda(order) else ["config", "list", "channels"]
    channels = _json_in(_client_output(order, [*show, "--json"]).stdout).get("channels") or []
    return [channel for channel in channels if channel not in ("defaults", "nodefaults")]


def _run(order: CondaTask, channels: list[str]) -> CondaResult:
    # An empty environment that is made here, since `create` would add it to the user's list of environments.
    prefix = Path(order.folder, "prefix")
    (prefix / "conda-meta").mkdir(parents=True, exist_ok=True)
    (prefix / "conda-meta" / "history").touch()
    install = ["install", "--yes", "--prefix", str(prefix)]
    words = {
        "download": [*install, "--no-deps", "--download-only"],
        "solve": [*install, "--dry-run"],
        "search": ["search"],
    }
    result = _client_output(order, [*words[order.action], "--json", *channels, order.spec])
    answer = _json_in(result.stdout)
    if order.action == "download":
        if not result.returncode and not _downloaded(order):
            result = _download_though_it_is_held(order, [*words[order.action], "--json", *channels, order.spec])
        if path := _downloaded(order):
            return CondaResult(path)
    elif not result.returncode:
        listed = answer.get("actions", {}).get("LINK") or answer.get("result", {}).get("pkgs") or answer.get(order.spec)
        fetched = {each["name"]: each for each in answer.get("actions", {}).get("FETCH", [])}
        return CondaResult(records=[_record(each | fetched.get(each["name"], {})) for each in listed or []])
    said = answer.get("solver_problems") or answer.get("message") or result.stderr.strip().splitlines()[-3:]
    text = shortened(" ".join(" ".join(map(str, said if isinstance(said, list) else [said])).split()), 400)
    return CondaResult(
        failure=f"{os.path.basename(order.client or '')} says: {text or 'it has no such file'}".rstrip(".")
    )


def _downloaded(order: CondaTask) -> str | None:
    return next(copies_of(order.file, [os.path.join(order.folder, "packages")]), None)


def _download_though_it_is_held(order: CondaTask, words: list[str]) -> "subprocess.CompletedProcess[str]":
    """A client downloads nothing that its own folders hold unpacked, and only the archive can be verified.

    No setting takes those folders off a client's list. So mamba gets its configuration files without them, and conda
    is asked for the one URL. Either way the user's mirrors, proxies and credentials apply.
    """
    about = _about_the_client(order)
    if python := about.get("sys.executable"):
        stem = order.file.removesuffix(".conda").removesuffix(".tar.bz2")
        unpacked = next(copies_of(stem, _package_folders(about)))
        url = json.loads(Path(unpacked, "info", "repodata_record.json").read_bytes())["url"]
        path = Path(order.folder, "packages", order.file)
        path.parent.mkdir(exist_ok=True)
        return _client_output(order._replace(client=python), ["-Ic", _ASK_CONDA, urljoin(url, order.file), str(path)])
    copies = []
    for original in about.get("populated config files", []):
        descriptor, copy = tempfile.mkstemp(".yml", dir=order.folder)  # which only this user can read
        with open(descriptor, "wb") as file:
            file.write(Path(original).read_bytes().replace(b"pkgs_dirs", b"unused_folders"))
        copies.append(copy)
    return _client_output(order, [*words, *(["--rc-file", *copies] if copies else [])])


def _about_the_client(order: CondaTask) -> Any:
    return _json_in(_client_output(order._replace(action="list folders"), ["info", "--json"]).stdout)


def _package_folders(about: Any) -> list[str]:
    return list(about.get("pkgs_dirs") or about.get("package cache") or [])


def _client_output(order: CondaTask, words: list[str]) -> "subprocess.CompletedProcess[str]":
    variables = {f"CONDA_OVERRIDE_{name.upper()}": version for name, version in _ANY_MACHINE.items()}
    variables |= {"CONDA_PKGS_DIRS": os.path.join(order.folder, "packages"), "CONDA_SUBDIR": order.subdir}
    return subprocess.run(
        [order.client or "", *words],
        env=os.environ | ({} if order.action == "list folders" else variables),
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        preexec_fn=system.die_with_parent if sys.platform == "linux" else None,
    )


def _is_conda(order: CondaTask) -> bool:
    return os.path.basename(order.client or "").lower().startswith("conda")


def _json_in(text: str) -> Any:
    with suppress(ValueError):
        found = json.JSONDecoder().raw_decode(text[text.index("{") :])[0]
        return found
    return {}


def _record(keys: dict[str, Any]) -> Record:
    file = keys.get("fn") or ""
    build = keys.get("build") or keys.get("build_string") or ""
    numbers = keys.get("build_number") or 0, file, keys.get("size") or 0
    return Record(keys["name"], keys["version"], build, *numbers, keys.get("sha256") or "", keys.get("subdir") or "")


def _with_rattler(order: CondaTask) -> CondaResult:
    import asyncio

    import rattler
    from rattler.package_streaming import download_to_path

    alias = _channel_alias()
    channel = rattler.Channel(order.channel, rattler.ChannelConfig(alias.rstrip("/") + "/") if alias else None)
    client = rattler.Client.default_client()
    if order.action == "download":
        path = os.path.join(order.folder, order.file)
        url = f"{str(channel.base_url).rstrip('/')}/{order.subdir}/{order.file}"
        if url.startswith("file:"):
            from urllib.request import url2pathname

            return CondaResult(url2pathname(url.removeprefix("file://")))
        asyncio.run(download_to_path(client, url, Path(path)))
        return CondaResult(path)
    gateway = rattler.Gateway(cache_dir=Path(order.folder, "index"), client=client)
    subdirs: Any = [order.subdir, "noarch"]
    if order.action == "search":
        found = [
            each
            for listed in asyncio.run(gateway.query([channel], subdirs, [order.spec], recursive=False))
            for each in listed
        ]
    else:
        machine = [
            rattler.GenericVirtualPackage(
                rattler.PackageName(f"__{name}"), rattler.Version(version), rattler.BuildString("0")
            )
            for name, version in (_ANY_MACHINE | {"unix": "0", "win": "0"}).items()
        ]
        exactly = "{} =={} {}".format(*order.spec.split("="))  # it does not read NAME=VERSION=BUILD
        found = asyncio.run(rattler.solve([channel], [exactly], gateway, subdirs, virtual_packages=machine))
    return CondaResult(records=[_record(json.loads(each.to_json()) | {"fn": each.file_name}) for each in found])


def _channel_alias() -> str | None:
    """py-rattler reads none of conda's settings, so the one that names a mirror is passed on."""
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
