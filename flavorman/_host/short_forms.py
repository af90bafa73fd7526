"""Short names for a machine like this one, with other GPUs: cu112/sm_61, gfx1100, vulkan, "RTX 4090/570" or cpu."""

import re
from dataclasses import replace

from flavorman._accelerators.cuda import drivers, entries, targets
from flavorman._accelerators.rocm import targets as gfx
from flavorman._base import words
from flavorman._base.errors import FlavormanError
from flavorman._base.versions import is_dotted, older
from flavorman._host.card_names import CARDS
from flavorman._host.detect import detect_platform
from flavorman._model.host import ApiDevice, Driver, Gpu, Host

_OF_CUDA = re.compile(r"cu(?:da)?([0-9]{1,2}?)\.?([0-9]|(?<=[0-9.]{2})[0-9]{2})\s*/([^/]+)")
_MAKERS = re.compile(r"nvidia|geforce|tesla|amd|radeon(?!.?vii)|instinct|[\s_-]")
_EDITION = re.compile(r"\b(sxm[0-9]?|pcie|nvl|hbm[0-9]e?|[0-9]+gb)\b")  # as nvidia-smi adds to a name
_OLDEST_CUDA = 8
_VULKAN = "1.3"


def from_short_form(given: str) -> Host | None:
    text = given.strip().lower()
    try:
        if text == "cpu":
            return detect_platform()
        if text == "vulkan":
            return replace(detect_platform(), devices=[ApiDevice(text, 0, version=_VULKAN)])
        if text == "metal":
            return Host(os="macos", arch="aarch64", devices=[ApiDevice(text, 0, kind="integrated")])
        if match := _OF_CUDA.fullmatch(text):
            return _of_cuda(int(match[1]), int(match[2]), match[3].split(","))
        if re.fullmatch(r"gfx[\w:+, -]*", text):
            return _of_amd([("", name) for name in text.split(",")])
        name, _, driver = text.partition("/")
        plain = _MAKERS.sub("", _EDITION.sub("", name))
        card = _cards().get(_MAKERS.sub("", name)) or _cards().get(plain) or _cards().get(f"rtx{plain}")
        return _of_a_card(*card, driver.strip()) if card else None
    except ValueError as error:
        raise FlavormanError("bad-profile", f"The host '{given}': {error}.") from None


def suggestion_for(given: str) -> str:
    near = words.nearest(_MAKERS.sub("", given.lower().partition("/")[0]), _cards(), words.NEARLY_THE_SAME)
    return f" Did you mean '{_cards()[near][0]}'?" if near else ""


def _cards() -> dict[str, tuple[str, str]]:
    return {_MAKERS.sub("", name.lower()): (name, target) for target, names in CARDS.items() for name in names}


def _of_cuda(major: int, minor: int, capabilities: list[str]) -> Host:
    if major < _OLDEST_CUDA:
        raise ValueError("give the driver's CUDA major and minor, as cu112 does for 11.2")
    gpus = [Gpu(index, "", entries.capability(text)) for index, text in enumerate(capabilities)]
    here, cuda = detect_platform(), f"{major}.{minor}"
    return replace(here, driver=Driver(drivers.released_with(cuda, here.os), cuda), gpus=gpus)


def _of_amd(cards: list[tuple[str, str]]) -> Host:
    """Each is seen through ROCm and through Vulkan."""
    devices = []
    for index, (name, text) in enumerate(cards):
        target = gfx.parse(text)
        kind = "integrated" if target.processor in gfx.INTEGRATED else "discrete"
        card = ApiDevice("rocm", index, name, kind, pci=f"0000:{index + 3:02x}:00.0")
        devices += [
            replace(card, target=target.processor, features=target.features),
            replace(card, api="vulkan", version=_VULKAN),
        ]
    return replace(detect_platform(), devices=sorted(devices, key=lambda device: device.api))


def _of_a_card(name: str, target: str, driver: str) -> Host:
    if target.startswith("gfx"):
        if driver:
            raise ValueError("only NVIDIA's cards take a driver")
        return _of_amd([(name, target)])
    here, capability = detect_platform(), targets.parse(target).capability
    version = driver or drivers.newest_for(capability, here.os)
    if not is_dotted(version) or not (cuda := drivers.toolkit_of(version, here.os)):
        raise ValueError(f"'{driver}' is not the version of an NVIDIA driver, such as 570 or 535.104.05")
    if older(last := drivers.last_branch(capability), version):
        raise ValueError(f"no driver after the {last} series drives the {name}")
    return replace(here, driver=Driver(version, cuda), gpus=[Gpu(0, name, target)])
