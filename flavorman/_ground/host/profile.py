"""Writes a host's profile, and reads what `--host` and `host=` name: a saved profile, or a short form."""

import json
import os
from typing import Any

from flavorman._ground.accelerators.cuda import entries
from flavorman._ground.accelerators.rocm import targets as gfx
from flavorman._ground.base import documents as read
from flavorman._ground.base.documents import Table
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.host.short_forms import from_short_form, suggestion_for
from flavorman._ground.model.host import (
    API_NAMES,
    ARCH_SPELLINGS,
    OS_NAMES,
    ApiDevice,
    Device,
    Driver,
    Gpu,
    Host,
    HostLibrary,
    Libc,
    Problem,
    pci_address,
)

_OS_SPELLINGS = {**{name: name for name in OS_NAMES}, "darwin": "macos"}
_ARCHES = {**ARCH_SPELLINGS, **{name: name for name in ("ppc64le", "s390x", "riscv64", "i686", "armv7l")}}
_IDENTITY = ("memory", "pci", "uuid")
_KINDS = ("discrete", "integrated", "software")
_USUAL_API = {"device-denied": "rocm", "rosetta": "metal"}
_KEYS = (
    *("schema", "os", "arch", "os_version", "jetson", "libc", "glibcxx", "cpu_features"),
    *("driver", "gpus", "devices", "libraries", "missing_libraries", "problems"),
)


def profile_of(host: Host) -> dict[str, Any]:
    """Returns the host as JSON data. Keys that only some kinds of machine have are left out for the others."""
    profile: dict[str, Any] = {"schema": read.SCHEMA, "os": host.os, "arch": host.arch}
    if host.os_version:
        profile["os_version"] = host.os_version
    if host.jetson:
        profile["jetson"] = True
    profile["libc"] = {"name": host.libc.name, "version": host.libc.version} if host.libc else None
    profile["glibcxx"] = host.glibcxx
    profile["cpu_features"] = host.cpu_features
    profile["driver"] = {"version": host.driver.version, "cuda": host.driver.cuda} if host.driver else None
    profile["gpus"] = [
        {"index": gpu.index, "name": gpu.name, "sm": gpu.sm} | _identity_as_json(gpu) for gpu in host.gpus
    ]
    if host.devices:
        profile["devices"] = [_device_as_json(device) for device in host.devices]
    profile["libraries"] = [_library_as_json(library) for library in host.libraries]
    profile["missing_libraries"] = host.missing_libraries
    profile["problems"] = [_problem_as_json(problem) for problem in host.problems]
    return profile


def _identity_as_json(device: Device) -> dict[str, Any]:
    keys = {"memory": device.memory, "pci": device.pci, "uuid": device.uuid}
    return {key: value for key, value in keys.items() if value}


def _device_as_json(device: ApiDevice) -> dict[str, Any]:
    always = {"api": device.api, "index": device.index, "name": device.name, "kind": device.kind}
    optional = {"target": device.target, "features": list(device.features), "version": device.version}
    return always | {key: value for key, value in optional.items() if value} | _identity_as_json(device)


def _problem_as_json(problem: Problem) -> dict[str, str]:
    return {"code": problem.code, "message": problem.message} | ({} if problem.api == "cuda" else {"api": problem.api})


def _library_as_json(library: HostLibrary) -> dict[str, Any]:
    return {
        "soname": library.soname,
        "path": library.path,
        "version": library.version,
        "cuda": library.cuda,
        "sass": library.sass,
        "ptx": library.ptx,
        **({"gfx": library.gfx} if library.gfx else {}),
    }


def host_from(given: "Host | str | os.PathLike[str]") -> Host:
    """Returns the host for a `Host`, a profile's path or a short form. Raises `bad-profile` for anything else."""
    if isinstance(given, Host):
        return given
    if not isinstance(given, str | os.PathLike):
        raise FlavormanError("bad-profile", f"A host is a Host, a path or a short form, not {given!r}.")
    if isinstance(given, str) and not os.path.isfile(given):
        if host := from_short_form(given):
            return host
        if not os.path.lexists(os.path.expanduser(given)):
            raise FlavormanError(
                "bad-profile",
                f"The host '{given}' is neither a file nor a short form such as cu112/sm_61, "
                f"cu124/sm_61,sm_86, gfx1100, a100, 'RX 7800 XT', metal/14 or cpu.{suggestion_for(given)} "
                "`flavorman detect --json` writes a file.",
            )
    return read_profile(os.path.expanduser(given))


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
    devices = [_device(device) for device in table.tables("devices")]
    if len({(device.api, device.index) for device in devices}) < len(devices):
        table.refuse("devices", "two devices of one API have the same index")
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
        devices=devices,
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


def _gpu(table: Table, position: int) -> Gpu:
    table.allow(("index", "name", "sm", *_IDENTITY))
    index = table.get("index", read.whole_number)
    name = table.get("name", read.any_string) or ""
    return Gpu(position if index is None else index, name, table.require("sm", entries.capability), **_identity(table))


def _device(table: Table) -> ApiDevice:
    table.allow(("api", "index", "name", "kind", "target", "features", "version", *_IDENTITY))
    api = table.require("api", read.one_of({name: name for name in API_NAMES if name != "cuda"}))
    if api == "rocm":
        target = table.require("target", gfx.parse_value)
    elif api == "xpu":
        target = gfx.GfxTarget(table.get("target", read.lower_string) or "")
    else:
        target = gfx.GfxTarget("")
    modes = table.each("features", lambda value: gfx.parse(f"gfx900:{read.string(value)}").features[0])
    return ApiDevice(
        api,
        table.require("index", read.whole_number),
        table.get("name", read.any_string) or "",
        table.get("kind", read.one_of({kind: kind for kind in _KINDS})) or "discrete",
        target.processor,
        (*target.features, *modes),
        table.get("version", read.dotted),
        **_identity(table),
    )


def _identity(table: Table) -> dict[str, Any]:
    uuid = table.get("uuid", read.lower_string)
    return {
        "memory": table.get("memory", read.whole_number),
        "pci": table.get("pci", lambda value: pci_address(read.string(value))),
        "uuid": uuid.removeprefix("gpu-").replace("-", "") if uuid else None,
    }


def _library(table: Table) -> HostLibrary:
    table.allow(("soname", "path", "version", "cuda", "sass", "ptx", "gfx"))
    return HostLibrary(
        soname=table.require("soname", read.string),
        path=table.get("path", read.any_string) or "",
        version=table.get("version", read.dotted),
        cuda=table.get("cuda", entries.cuda_version),
        sass=table.each("sass", entries.target("sm")),
        ptx=table.each("ptx", entries.target("compute")),
        gfx=[str(target) for target in table.each("gfx", gfx.parse_value)],
    )


def _problem(table: Table) -> Problem:
    table.allow(("code", "message", "api"))
    code = table.require("code", read.lower_string)
    api = table.get("api", read.one_of({name: name for name in API_NAMES})) or _USUAL_API.get(code, "cuda")
    return Problem(code, table.get("message", read.any_string) or code, api)
