"""Checks code against a machine's operating system, processor, and C and C++ libraries."""

from flavorman._ground.base import words
from flavorman._ground.base.versions import older, parts
from flavorman._ground.model import platforms
from flavorman._ground.model.fit import Incompatibility
from flavorman._ground.model.fixes import AllowExecutableStack, UpgradeCppLibrary, UpgradeSystem
from flavorman._ground.model.host import OS_NAMES, Host
from flavorman._ground.model.machine import Machine
from flavorman._ground.model.requirements import Requirements

_NO_EXECUTABLE_STACK_FROM = "2.41"


def platform_incompatibilities(requirements: Requirements, host: Host) -> list[Incompatibility]:
    offered = platforms.parse(requirements.platform)
    suited = [platform for platform in offered if _is_same_kind(platform, host)]
    if not suited:
        libc = host.libc.name if host.libc else None
        has_other_libc = bool(offered[0].libc and libc and offered[0].libc != libc)
        wanted = platform_name_of(requirements, with_libc=has_other_libc)
        have = platform_name(host.os, host.arch, libc if has_other_libc else None)
        return [Incompatibility("platform", f"It is built for {wanted}; this machine is {have}.")]

    incompatibilities = []
    is_mac = host.os == "macos"
    libc_version = host.libc.version if host.libc else None
    version = host.os_version if is_mac else libc_version
    if all(older(version, platform.minimum) for platform in suited):
        least = min((platform.minimum for platform in suited if platform.minimum), key=parts)
        problem = f"It needs {suited[0].libc or 'macOS'} {least} or newer; this machine has {version}."
        incompatibilities.append(Incompatibility("platform" if is_mac else "libc", problem, (UpgradeSystem(host.os),)))
    if older(host.glibcxx, requirements.glibcxx):
        problem = (
            f"It needs a libstdc++ with GLIBCXX_{requirements.glibcxx}; this machine's goes only up to {host.glibcxx}."
        )
        incompatibilities.append(Incompatibility("libc", problem, (UpgradeCppLibrary(),)))
    return incompatibilities


def stack_incompatibilities(requirements: Requirements, machine: Machine) -> list[Incompatibility]:
    libc = machine.host.libc
    is_strict = libc and libc.name == "glibc" and libc.version and not older(libc.version, _NO_EXECUTABLE_STACK_FROM)
    if not (requirements.executable_stack and is_strict) or machine.allows_executable_stack:
        return []
    problem = f"It asks for an executable stack, which glibc refuses from {_NO_EXECUTABLE_STACK_FROM}."
    return [Incompatibility("libc", problem, (AllowExecutableStack(),))]


def processor_incompatibilities(requirements: Requirements, host: Host) -> list[Incompatibility]:
    lacking = [feature for feature in requirements.cpu_features if feature not in host.cpu_features]
    if not lacking:
        return []
    problem = f"It needs a processor with {words.join(lacking)}; this one lacks that, or a hypervisor hides it."
    return [Incompatibility("cpu-feature", problem)]


def is_for_this_platform(requirements: Requirements, host: Host) -> bool:
    """Returns whether the system, the processor's type and the family of libc agree, whatever their versions."""
    return any(_is_same_kind(platform, host) for platform in platforms.parse(requirements.platform))


def platform_name_of(requirements: Requirements, with_libc: bool = False) -> str:
    platform = platforms.parse(requirements.platform)[0]
    return platform_name(platform.os or "", "/".join(platform.arches), platform.libc if with_libc else None)


def platform_name(os: str, arch: str, libc: str | None = None) -> str:
    return f"{OS_NAMES.get(os, os)} on {arch}" + (f" with {libc}" if libc else "")


def _is_same_kind(platform: platforms.Platform, host: Host) -> bool:
    same_libc = not (platform.libc and host.libc) or platform.libc == host.libc.name
    return platform.os is None or (platform.os == host.os and host.arch in platform.arches and same_libc)
