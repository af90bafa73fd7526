"""Parses the short names for a machine, such as cu112/sm_61, gfx1100, vulkan, "RTX 4090/570" and windows/cpu.

Such a machine has this machine's platform, unless its name gives another, or its GPU does not exist on this one.
"""

import re
from dataclasses import replace
from functools import cache

from flavorman._ground.accelerators.card_names import (
    CUDA_OF_JETSONS,
    INTELS_CARDS,
    ON_ARM,
    card_named,
    cards_by_key,
    key_for,
)
from flavorman._ground.accelerators.cuda import drivers, entries, targets
from flavorman._ground.accelerators.rocm import detector as rocm
from flavorman._ground.accelerators.rocm import targets as gfx
from flavorman._ground.accelerators.xpu import accelerator as xpu
from flavorman._ground.base import words
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.base.versions import is_dotted, older
from flavorman._ground.host.detect import detect_platform
from flavorman._ground.model.host import ApiDevice, Driver, Gpu, Host, devices_of

_CUDA_FORM = re.compile(r"cu(?:da)?([0-9]{1,2}?)\.?([0-9]|(?<=[0-9.]{2})[0-9]{2})\s*/([^/]+)")
_APPLE_FORM = re.compile(r"(?:metal|(?:apple )?(m[1-9](?: pro| max| ultra)?))\s*(?:/\s*(.+))?")
_SYSTEMS = ("linux", "windows")
_OLDEST_CUDA = 8
_VULKAN = "1.3"
_NEWEST_MACOS = "26"


def from_short_form(given: str) -> Host | None:
    """Returns the host that a short form names; None if the text is not a short form."""
    text = given.strip().lower()
    os, _, rest = text.partition("/")
    os, text = (os, rest.strip()) if os in _SYSTEMS else ("", text)
    try:
        if text == "cpu":
            return _platform(os) if os else detect_platform()
        if text == "vulkan":
            return replace(_platform(os), devices=[ApiDevice(text, 0, version=_VULKAN)])
        if (match := _APPLE_FORM.fullmatch(text)) and not os:
            chip, macos = match.groups()
            return _mac_host(f"Apple {chip.title()}" if chip else "", macos or _NEWEST_MACOS)
        if all(name and name in INTELS_CARDS for name in text.split(",")):
            return _intel_host([("", family) for family in text.split(",")], os)
        if match := _CUDA_FORM.fullmatch(text):
            major, minor, capabilities = match.groups()
            return _cuda_host(int(major), int(minor), capabilities.split(","), os)
        if re.fullmatch(r"gfx[\w:+, -]*", text):
            return _amd_host([("", name) for name in text.split(",")], os)
        name, _, driver = text.partition("/")
        card = card_named(name)
        return _card_host(*card, driver.strip(), os) if card else None
    except ValueError as error:
        raise FlavormanError("bad-profile", f"The host '{given}': {error}.") from None


def suggestion_for(given: str) -> str:
    """Returns a sentence, with a leading space, that offers the nearest card's name; empty if none is near."""
    name = next((part for part in given.lower().split("/") if part not in _SYSTEMS), "")
    near = words.nearest(key_for(name), cards_by_key(), words.NEARLY_THE_SAME)
    if not near:
        return ""
    usual_name, _ = cards_by_key()[near]
    return f" Did you mean '{usual_name}'?"


def with_cards_known_by_name(host: Host) -> Host:
    """Adds Intel's cards, and on Windows AMD's, to a profile that shows them only through Vulkan."""
    added: list[ApiDevice] = []
    for shown in devices_of(host, "vulkan"):
        card = card_named(shown.name)
        if not card:
            continue
        _, target = card
        if target.startswith("gfx") and host.os == "windows":
            api = "rocm"
        elif target in INTELS_CARDS:
            api = "xpu"
        else:
            continue
        if not devices_of(host, api):
            index = sum(each.api == api for each in added)
            device_of = rocm.device_of if api == "rocm" else xpu.device_of
            device = device_of(index, shown.name, target, shown.pci)
            added.append(replace(device, uuid=shown.uuid))
    return replace(host, devices=[*host.devices, *added])


_this_platform = cache(detect_platform)  # cached, since each call starts a process, and a fleet names many machines


def _platform(os: str = "", is_arm: bool = False) -> Host:
    """Returns this machine's platform if it has that system and processor, and else a bare platform that does.

    On a Mac the default system is Linux, since no Mac has a card.
    """
    here = replace(_this_platform(), jetson=False)
    if is_arm and os == "windows":
        raise ValueError("that GPU comes only with Linux on Arm")
    os = os or ("linux" if is_arm or here.os == "macos" else here.os)
    if here.os == os and (here.arch == "aarch64" or not is_arm):
        return here
    return Host(os=os, arch="aarch64" if is_arm else "x86_64")


def _platform_for(gpus: list[Gpu], os: str) -> Host:
    is_jetson = any(gpu.sm in CUDA_OF_JETSONS for gpu in gpus)
    is_arm = is_jetson or any(gpu.name in ON_ARM or gpu.sm == "sm_121" for gpu in gpus)
    return replace(_platform(os, is_arm), gpus=gpus, jetson=is_jetson)


def _cuda_host(major: int, minor: int, capabilities: list[str], os: str) -> Host:
    if major < _OLDEST_CUDA:
        raise ValueError("give the driver's CUDA major and minor, as cu112 does for 11.2")
    gpus = [Gpu(index, "", entries.capability(text)) for index, text in enumerate(capabilities)]
    host, cuda = _platform_for(gpus, os), f"{major}.{minor}"
    return replace(host, driver=Driver(drivers.released_with(cuda, host.os), cuda))


def _amd_host(cards: list[tuple[str, str]], os: str) -> Host:
    """Returns a host with these cards, given as names and targets. Each is seen through ROCm and through Vulkan."""
    devices = []
    for index, (name, text) in enumerate(cards):
        target = gfx.parse(text)
        kind = "integrated" if target.processor in gfx.INTEGRATED else "discrete"
        card = ApiDevice("rocm", index, name, kind, pci=f"0000:{index + 3:02x}:00.0")
        devices += [
            replace(card, target=target.processor, features=target.features),
            replace(card, api="vulkan", version=_VULKAN),
        ]
    return replace(_platform(os), devices=sorted(devices, key=lambda device: device.api))


def _intel_host(cards: list[tuple[str, str]], os: str) -> Host:
    """Returns a host with these cards, given as names and families. Each is seen through XPU and through Vulkan."""
    seen = [xpu.device_of(index, *card, pci=f"0000:{index + 3:02x}:00.0") for index, card in enumerate(cards)]
    through_vulkan = [replace(each, api="vulkan", target="", version=_VULKAN) for each in seen]
    return replace(_platform(os), devices=[*seen, *through_vulkan])


def _mac_host(name: str, macos: str) -> Host:
    if not is_dotted(macos):
        raise ValueError(f"'{macos}' is not a version of macOS, such as 14 or 15.5")
    return Host(os="macos", arch="aarch64", os_version=macos, devices=[ApiDevice("metal", 0, name, "integrated")])


def _card_host(name: str, target: str, driver: str, os: str) -> Host:
    if not target.startswith("sm_"):
        if driver:
            raise ValueError("a driver's version can be given only for NVIDIA's GPUs")
        make_host = _amd_host if target.startswith("gfx") else _intel_host
        return make_host([(name, target)], os)
    here, capability = _platform_for([Gpu(0, name, target)], os), targets.parse(target).capability
    if here.jetson:
        if driver:
            raise ValueError(f"a Jetson's driver comes with its JetPack, so name its CUDA, as in cu122/{target}")
        return replace(here, driver=Driver(None, CUDA_OF_JETSONS[target]))
    version = driver or drivers.newest_for(capability, here.os)
    cuda = drivers.toolkit_of(version, here.os) if is_dotted(version) else None
    if not cuda:
        raise ValueError(f"'{driver}' is not the version of an NVIDIA driver, such as 570 or 535.104.05")
    last = drivers.last_branch(capability)
    if older(last, version):
        raise ValueError(f"no driver after the {last} series drives the {name}")
    return replace(here, driver=Driver(version, cuda))
