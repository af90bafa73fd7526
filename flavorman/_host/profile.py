"""Writes a host's profile, and reads what `--host` and `host=` name: a saved profile, or the short form."""

import json
import os
import re
from dataclasses import replace
from typing import Any

from flavorman._accelerators.cuda import drivers, entries, targets
from flavorman._base import documents as read
from flavorman._base.documents import Table
from flavorman._base.errors import FlavormanError
from flavorman._host.detect import detect_platform
from flavorman._model.host import ARCH_SPELLINGS, OS_NAMES, Driver, Gpu, Host, HostLibrary, Libc, Problem

_SHORT_FORM = re.compile(r"cpu|cu(?:da)?([0-9]{1,2}?)\.?([0-9]|(?<=[0-9.]{2})[0-9]{2})\s*/([^/]+)", re.IGNORECASE)
_OS_SPELLINGS = {**{name: name for name in OS_NAMES}, "darwin": "macos"}
_ARCHES = {**ARCH_SPELLINGS, **{name: name for name in ("ppc64le", "s390x", "riscv64", "i686", "armv7l")}}
_OLDEST_CUDA = 8
_KEYS = (
    *("schema", "os", "arch", "os_version", "jetson", "libc", "glibcxx", "cpu_features"),
    *("driver", "gpus", "libraries", "missing_libraries", "problems"),
)


def profile_of(host: Host) -> dict[str, Any]:
    """Returns the host as JSON. Keys that only one kind of machine has are left out elsewhere."""
    profile: dict[str, Any] = {"schema": read.SCHEMA, "os": host.os, "arch": host.arch}
    if host.os_version:
        profile["os_version"] = host.os_version
    if host.jetson:
        profile["jetson"] = True
    return profile | {
        "libc": host.libc and {"name": host.libc.name, "version": host.libc.version},
        "glibcxx": host.glibcxx,
        "cpu_features": host.cpu_features,
        "driver": host.driver and {"version": host.driver.version, "cuda": host.driver.cuda},
        "gpus": [{"index": gpu.index, "name": gpu.name, "sm": gpu.sm} for gpu in host.gpus],
        "libraries": [_library_as_json(library) for library in host.libraries],
        "missing_libraries": host.missing_libraries,
        "problems": [{"code": problem.code, "message": problem.message} for problem in host.problems],
    }


def _library_as_json(library: HostLibrary) -> dict[str, Any]:
    return {
        "soname": library.soname,
        "path": library.path,
        "version": library.version,
        "cuda": library.cuda,
        "sass": library.sass,
        "ptx": library.ptx,
    }


def host_from(given: "Host | str | os.PathLike[str]") -> Host:
    if isinstance(given, Host):
        return given
    if not isinstance(given, str | os.PathLike):
        raise FlavormanError("bad-profile", f"A host is a Host, a path or a short form, not {given!r}.")
    if isinstance(given, str) and not os.path.isfile(given):
        if match := _SHORT_FORM.fullmatch(given.strip()):
            return _from_short_form(given, match)
        if not os.path.lexists(os.path.expanduser(given)):
            raise FlavormanError(
                "bad-profile",
                f"The host '{given}' is neither a file nor a short form such as cu112/sm_61, "
                "cu124/sm_61,sm_86 or cpu. `flavorman detect --json` writes a file.",
            )
    return read_profile(os.path.expanduser(given))


def _from_short_form(given: str, match: re.Match[str]) -> Host:
    if match[1] is None:
        return detect_platform()
    cuda = f"{int(match[1])}.{int(match[2])}"
    try:
        if int(match[1]) < _OLDEST_CUDA:
            raise ValueError("give the driver's CUDA major and minor, as cu112 does for 11.2")
        gpus = [Gpu(index, "", _gpu_capability(text)) for index, text in enumerate(match[3].split(","))]
    except ValueError as error:
        raise FlavormanError("bad-profile", f"The host '{given}': {error}.") from None
    here = detect_platform()
    return replace(here, driver=Driver(drivers.released_with(cuda, here.os), cuda), gpus=gpus)


def read_profile(path: str) -> Host:
    try:
        data = json.loads(read.read_text(path, "bad-profile"), parse_float=read.BareNumber)
    except (ValueError, RecursionError) as error:
        raise FlavormanError(
            "bad-profile", f"{path} is not JSON: {error}. Write it with `flavorman detect --json`."
        ) from None
    table = Table(data, path, "bad-profile")
    table.check_schema(required=False)
    table.allow(_KEYS)
    libc, driver = table.table("libc"), table.table("driver")
    gpus = [_gpu(gpu, position) for position, gpu in enumerate(table.tables("gpus"))]
    if len({gpu.index for gpu in gpus}) < len(gpus):
        table.refuse("gpus", "two GPUs have the same index")
    return Host(
        os=table.require("os", read.one_of(_OS_SPELLINGS)),
        arch=table.require("arch", read.one_of(_ARCHES)),
        os_version=table.get("os_version", read.dotted),
        jetson=table.get("jetson", read.boolean) or False,
        libc=_libc(libc) if libc else None,
        glibcxx=table.get("glibcxx", read.dotted),
        cpu_features=table.each("cpu_features", read.cpu_feature),
        driver=_driver(driver) if driver else None,
        gpus=gpus,
        libraries=[_library(library) for library in table.tables("libraries")],
        missing_libraries=table.each("missing_libraries", read.string),
        problems=[_problem(problem) for problem in table.tables("problems")],
    )


def _libc(table: Table) -> Libc:
    table.allow(("name", "version"))
    name = table.require("name", read.one_of({"glibc": "glibc", "musl": "musl"}))
    return Libc(name, table.get("version", read.dotted))


def _driver(table: Table) -> Driver | None:
    table.allow(("version", "cuda"))
    version, cuda = table.get("version", read.dotted), table.get("cuda", entries.cuda_version)
    return Driver(version, cuda) if version or cuda else None


def _gpu_capability(value: object) -> str:
    # A suffix belongs to code; the GPU that runs sm_90a code is sm_90.
    return f"sm_{targets.parse(entries.target('sm')(value)).capability}"


def _gpu(table: Table, position: int) -> Gpu:
    table.allow(("index", "name", "sm"))
    index = table.get("index", read.whole_number)
    name = table.get("name", read.any_string) or ""
    return Gpu(position if index is None else index, name, table.require("sm", _gpu_capability))


def _library(table: Table) -> HostLibrary:
    table.allow(("soname", "path", "version", "cuda", "sass", "ptx"))
    return HostLibrary(
        soname=table.require("soname", read.string),
        path=table.get("path", read.any_string) or "",
        version=table.get("version", read.dotted),
        cuda=table.get("cuda", entries.cuda_version),
        sass=table.each("sass", entries.target("sm")),
        ptx=table.each("ptx", entries.target("compute")),
    )


def _problem(table: Table) -> Problem:
    table.allow(("code", "message"))
    code = table.require("code", read.lower_string)
    return Problem(code, table.get("message", read.any_string) or code)
