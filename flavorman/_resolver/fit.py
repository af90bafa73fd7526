"""Whether a build, a runtime or an installed library suits a machine. Builds and runtimes share these rules."""

from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple, Protocol

from flavorman._accelerators.cuda import drivers, targets
from flavorman._base import words
from flavorman._base.versions import major, newest, older
from flavorman._model import platforms
from flavorman._model.host import OS_NAMES, Gpu, Host
from flavorman._model.manifest import Artifact


class Misfit(NamedTuple):
    code: str
    problem: str  # what it needs and what the machine has
    fix: str | None = None  # None where nothing done to this machine can help


class HasCode(Protocol):
    @property
    def cuda(self) -> str | None: ...
    @property
    def sass(self) -> Sequence[str]: ...
    @property
    def ptx(self) -> Sequence[str]: ...


class Code(Enum):
    SASS = "machine code"
    PTX = "PTX, which the driver compiles"
    PTX_TOO_NEW = "PTX that the driver cannot read"
    PTX_TOO_OLD = "PTX from CUDA 10 or older"
    NONE = "nothing"

    @property
    def runs(self) -> bool:
        return self in (Code.SASS, Code.PTX)


def code_for(entry: HasCode, gpu: Gpu, host: Host) -> Code:
    capability = gpu._capability
    if not entry.sass and not entry.ptx:
        return Code.SASS
    if any(targets.sass_fits(targets.parse(name), capability) for name in entry.sass):
        return Code.SASS
    if not any(targets.ptx_fits(targets.parse(name), capability) for name in entry.ptx):
        return Code.NONE
    is_old = entry.cuda and major(entry.cuda) <= targets.LAST_CUDA_WITH_OLD_PTX
    if is_old and capability >= targets.FIRST_CAPABILITY_WITHOUT_OLD_PTX:
        return Code.PTX_TOO_OLD
    return Code.PTX_TOO_NEW if is_newer_than_driver(entry.cuda, host) else Code.PTX


def listed_code(entry: HasCode) -> str:
    return words.join([*entry.sass, *entry.ptx])


def is_newer_than_driver(cuda: str | None, host: Host) -> bool:
    return older(host.driver.cuda if host.driver else None, cuda)


def oldest_driver(artifact: Artifact, host: Host, to_compile_ptx: bool = False) -> str | None:
    if not artifact.cuda:
        return artifact.min_driver
    own = drivers.released_with(artifact.cuda, host.os)
    floor = None if to_compile_ptx else drivers.minor_compatibility_floor(artifact.cuda, host.os)
    return newest(artifact.min_driver, floor or own)


def driver_misfit(artifact: Artifact, host: Host) -> str | None:
    """What the artifact needs of a driver, if this one falls short."""
    if not host.driver:
        return None
    version, cuda = host.driver.version, host.driver.cuda
    too_old = older(version, artifact.min_driver)
    if artifact.cuda and cuda and older(cuda, artifact.cuda):
        floor = drivers.minor_compatibility_floor(artifact.cuda, host.os)
        same_major = major(cuda) == major(artifact.cuda) >= drivers.FIRST_MINOR_COMPATIBLE
        too_old = too_old or not same_major or older(version, floor)
    if not too_old:
        return None
    wanted = oldest_driver(artifact, host)
    return f"driver {wanted} or newer" if wanted else f"a driver for CUDA {artifact.cuda}"


def platform_misfits(artifact: Artifact, host: Host) -> list[Misfit]:
    offered = platforms.parse(artifact.platform)
    suited = [platform for platform in offered if _is_same_kind(platform, host)]
    if not suited:
        libc = host.libc.name if host.libc else None
        other_libc = offered[0].libc and libc and offered[0].libc != libc
        wanted = kind_of(artifact, with_libc=bool(other_libc))
        have = kind(host.os, host.arch, libc if other_libc else None)
        return [Misfit("platform", f"It is built for {wanted}; this machine is {have}.")]

    misfits = []
    have_version = host.os_version if host.os == "macos" else host.libc.version if host.libc else None
    if all(older(have_version, platform.minimum) for platform in suited):
        least = min((p.minimum for p in suited if p.minimum), key=lambda text: [int(n) for n in text.split(".")])
        what = suited[0].libc or "macOS"
        problem = f"It needs {what} {least} or newer; this machine has {have_version}."
        fix = (
            "Upgrade macOS."
            if host.os == "macos"
            else "Run in a container (Apptainer needs no root) or on a newer system."
        )
        misfits.append(Misfit("platform" if host.os == "macos" else "libc", problem, fix))
    if older(host.glibcxx, artifact.glibcxx):
        misfits.append(
            Misfit(
                "libc",
                f"It needs a libstdc++ with GLIBCXX_{artifact.glibcxx}; this machine's stops at {host.glibcxx}.",
                "Load a newer GCC module, or install conda-forge's libstdcxx and put its lib folder on "
                "LD_LIBRARY_PATH.",
            )
        )
    return misfits


def is_for_this_kind_of_machine(artifact: Artifact, host: Host) -> bool:
    return any(_is_same_kind(platform, host) for platform in platforms.parse(artifact.platform))


def _is_same_kind(platform: platforms.Platform, host: Host) -> bool:
    same_libc = not (platform.libc and host.libc) or platform.libc == host.libc.name
    return platform.os is None or (platform.os == host.os and host.arch in platform.arches and same_libc)


def kind_of(artifact: Artifact, with_libc: bool = False) -> str:
    platform = platforms.parse(artifact.platform)[0]
    return kind(platform.os or "", "/".join(platform.arches), platform.libc if with_libc else None)


def kind(os: str, arch: str, libc: str | None = None) -> str:
    return f"{OS_NAMES.get(os, os)} on {arch}" + (f" with {libc}" if libc else "")
