"""Reads and validates a manifest."""

import os
import posixpath
import re
from dataclasses import replace
from typing import Any

import tomli

from flavorman._ground.accelerators.registry import ACCELERATORS
from flavorman._ground.base import documents as read
from flavorman._ground.base.codes import ErrorCode
from flavorman._ground.base.documents import Table
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.base.system_libraries import comparable
from flavorman._ground.base.urls import is_web_url
from flavorman._ground.manifests import values
from flavorman._ground.model import wheel_names
from flavorman._ground.model.conda import parse_file_name
from flavorman._ground.model.manifest import Build, CApi, FutureEntry, Manifest, Runtime
from flavorman._ground.model.requirements import GpuCode, Need, Requirements

# The features that an entry may name in `requires`. There are none yet.
FEATURES: frozenset[str] = frozenset()

_ENDLESS_KEY = re.compile(r"""(?:\.[ \t]*(?:[\w-]+|"(?:[^"\\\n]|\\.){0,999}"|'[^'\n]{0,999}')[ \t]*){101}""")
_API_KEYS = ("declarations", "headers", "headers_folder", "check", "last_error", "version", "required", "since")
_ARTIFACT_KEYS = ("platform", "file", "sha256", "size", "url", "needs", "keep", "ignore", "env", "requires")
_MORE_ARTIFACT_KEYS = ("env_append", "channel", "in_package")
_SYSTEM_KEYS = ("glibcxx", "executable_stack")
_BUILD_KEYS = ("version", "flavor", "library", "api", "cpu_features", "yanked", "cpu", "more_libraries", "programs")
_RUNTIME_KEYS = ("provides", "version")


def read_manifest(path: str, default_api: CApi | None = None) -> Manifest:
    return parse_manifest(read.read_text(path, "bad-manifest"), path, default_api)


def parse_manifest(text: str, path: str, default_api: CApi | None = None, url: str | None = None) -> Manifest:
    """Parses and validates a manifest's text. `url` is where the text came from, if not from `path`."""
    table = Table(parse_toml(text, path, "bad-manifest"), path, "bad-manifest")
    table.check_schema(required=True)
    if table.has("digest") and table.has("engine"):
        table.refuse("", "this is a lock, not a manifest; give it with --lock")
    table.allow(("schema", "name", "extends", "packages", "api", "build", "runtime"))
    return manifest_from(table, path, default_api, url or os.path.dirname(os.path.abspath(path)))


def parse_toml(text: str, path: str, code: ErrorCode) -> dict[str, Any]:
    if endless := _ENDLESS_KEY.search(text):  # such a key would cost tomli minutes, and gigabytes of memory
        line = text.count("\n", 0, endless.start()) + 1
        raise FlavormanError(code, f"{path}: line {line} has a key with more than 100 dots.")
    try:
        return tomli.loads(text, parse_float=read.BareNumber)
    except (ValueError, RecursionError) as error:
        raise FlavormanError(code, f"{path} is not valid TOML: {error}.") from None


def manifest_from(table: Table, path: str, default_api: CApi | None, base: str, is_lock: bool = False) -> Manifest:
    """Reads a manifest from its table. `base` is the folder or URL that its relative URLs start from."""
    name, extends = table.require("name", engine_name), bool(table.get("extends", read.boolean))
    inherited = default_api if default_api and (extends or not table.has("api")) else CApi()
    api = read_api(table.table("api"), inherited, base)
    builds, future_builds = _split_off_future(table.tables("build"))
    runtimes, future_runtimes = _split_off_future(table.tables("runtime"))
    manifest = Manifest(
        name,
        path,
        api,
        tuple(_build(entry, api, base) for entry in builds),
        tuple(_runtime(entry, base) for entry in runtimes),
        future_builds,
        future_runtimes,
        packages=tuple(table.each("packages", values.package)),
        extends=extends,
        is_lock=is_lock,
    )
    # A mirror stores artifacts by file name alone, so one name must mean one file.
    hashes: dict[str, str] = {}
    for artifact in (*manifest.builds, *manifest.runtimes):
        if hashes.setdefault(artifact.file, artifact.sha256) != artifact.sha256:
            table.refuse("file", f"'{artifact.file}' is listed twice, with different hashes")
    return manifest


def engine_name(value: object) -> str:
    name = read.lower_string(value)
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,63}", name):
        raise ValueError(f"'{name}' cannot name an engine; use letters, digits, '-' and '_'")
    return name


def need(value: object) -> Need:
    text = read.string(value)
    match = re.fullmatch(r"([\w.+-]+)\s*([<>=!~].*)?", text)
    try:
        if match and match[1].strip("."):
            return Need(comparable(match[1]), _specifier(match[2] or ""))
    except ValueError:
        pass
    raise ValueError(f"'{text}' is not a library's name with an optional version, such as libcudnn.so.8>=8.1")


def _specifier(text: str) -> str:
    """Validates and normalises a version specifier.

    The usual specifiers skip packaging's parser, whose import would slow a start.
    """
    if re.fullmatch(r"((>=|<)[0-9]+(\.[0-9]+)*)?", text):
        return text
    from packaging.specifiers import SpecifierSet

    return str(SpecifierSet(text))


def read_api(table: Table | None, inherited: CApi, base: str) -> CApi:
    """Returns the inherited API, with the changes that an `[api]` table makes to it."""
    if table is None:
        return inherited
    table.allow(_API_KEYS)
    changes: dict[str, Any] = {
        key: table.get(key, values.function_name) for key in ("check", "last_error", "version") if table.has(key)
    }
    if table.has("declarations"):
        changes["declarations"] = table.require("declarations", read.any_string)
    if table.has("required"):
        changes["required"] = tuple(table.each("required", values.function_name))
    if since := table.table("since"):
        for place in since.data:
            if not re.fullmatch(r"\w+(\.\w+)?", place, re.ASCII):
                since.refuse(place, 'expected a function or a member of a struct, as in "OrtApi.RunAsync" = "1.16"')
        changes["since"] = tuple((place, str(since.require(place, values.version))) for place in since.data)
    if table.has("headers"):
        changes["headers"] = tuple(table.each("headers", values.path_inside))
    if table.has("headers") or table.has("headers_folder"):
        below = table.get("headers_folder", values.path_inside) or ""
        changes["folder"] = None if is_web_url(base) else os.path.normpath(os.path.join(base, below))
    return replace(inherited, **changes)


def _split_off_future(entries: list[Table]) -> tuple[list[Table], tuple[FutureEntry, ...]]:
    """Returns the entries that can be read, and those that require a later flavorman.

    The other keys of the latter may mean anything, so they are not validated.
    """
    readable, future = [], []
    for entry in entries:
        lacking = [name for name in entry.each("requires", read.lower_string) if name not in FEATURES]
        if lacking:
            future.append(_future_entry(entry, tuple(lacking)))
        else:
            readable.append(entry)
    return readable, tuple(future)


def _future_entry(table: Table, features: tuple[str, ...]) -> FutureEntry:
    def text(key: str) -> str:
        value = table.peek(key)
        return str(value) if isinstance(value, str | int) else ""

    provides = table.peek("provides")
    paths = [path for path in provides if isinstance(path, str)] if isinstance(provides, list) else []
    sonames = tuple(comparable(posixpath.basename(path)) for path in paths)
    return FutureEntry(features, text("version"), text("flavor").lower(), text("file"), sonames, table.data)


def _allow_keys(table: Table, own: tuple[str, ...]) -> None:
    of_accelerators = [key for accelerator in ACCELERATORS for key in accelerator.entries.KEYS]
    table.allow([*own, *_ARTIFACT_KEYS, *_MORE_ARTIFACT_KEYS, *_SYSTEM_KEYS, *of_accelerators])


def _build(table: Table, api: CApi, base: str) -> Build:
    _allow_keys(table, _BUILD_KEYS)
    flavor = table.require("flavor", values.flavor)
    return Build(
        version=table.require("version", values.version),
        flavor=flavor,
        library=table.require("library", values.path_inside),
        api=read_api(table.table("api"), api, base),
        yanked=table.get("yanked", values.yanked),
        more_libraries=tuple(table.each("more_libraries", values.path_inside)),
        programs=tuple(table.each("programs", values.path_inside)),
        requirements=_requirements(table, [each.entries.read_build(table, flavor) for each in ACCELERATORS]),
        **_artifact(table, base),
    )


def _runtime(table: Table, base: str) -> Runtime:
    _allow_keys(table, _RUNTIME_KEYS)
    provides = tuple(table.each("provides", values.path_inside))
    if not provides:
        table.refuse("provides", "this key is required: the paths of the libraries inside the artifact")
    version = table.get("version", values.version)
    return Runtime(
        provides=provides,
        version=str(version) if version else None,
        requirements=_requirements(table, [each.entries.read_runtime(table) for each in ACCELERATORS]),
        **_artifact(table, base),
    )


def _requirements(table: Table, gpu_code: list[GpuCode | None]) -> Requirements:
    return Requirements(
        platform=table.require("platform", values.platform),
        glibcxx=table.get("glibcxx", read.dotted),
        executable_stack=bool(table.get("executable_stack", read.boolean)),
        cpu_features=tuple(dict.fromkeys(table.each("cpu_features", read.cpu_feature))),
        needs=tuple(table.each("needs", need)),
        gpu_code=tuple(filter(None, gpu_code)),
        runs_on_cpu=bool(table.get("cpu", read.boolean)) and any(gpu_code),
    )


def _artifact(table: Table, base: str) -> dict[str, Any]:
    """Reads the keys that builds and runtimes share, as arguments for their constructors."""
    file, url = table.require("file", values.file_name), table.get("url", values.url)
    if url and "://" not in url and is_web_url(base):
        from urllib.parse import quote, urljoin

        url = urljoin(base, quote(url.replace("\\", "/")))
    elif url and "://" not in url:
        url = os.path.normpath(os.path.join(base, os.path.expanduser(url.replace("\\", "/"))))
    if not url and file.endswith(".whl"):
        table.require("file", wheel_names.check_file_name)
    channel = table.get("channel", values.channel)
    if channel:
        table.require("file", parse_file_name)
    return {
        "file": file,
        "url": url,
        "sha256": table.require("sha256", values.sha256),
        "size": table.require("size", read.whole_number),
        "keep": tuple(table.each("keep", values.path_inside)),
        "ignore": tuple(table.each("ignore", values.path_inside)),
        "env": _variables(table, "env"),
        "env_append": _variables(table, "env_append"),
        "channel": channel,
        "in_package": table.get("in_package", values.path_inside),
        "keys": table.data,
    }


def _variables(table: Table, key: str) -> dict[str, str]:
    env = table.table(key)
    if env is None:
        return {}
    for variable in env.data:
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", variable):
            table.refuse(key, f"'{variable}' cannot name an environment variable")
    return {name: env.require(name, read.any_string) for name in env.data}
