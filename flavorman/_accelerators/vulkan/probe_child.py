"""Lists the Vulkan devices, in a child, since a driver may hang or crash. The layouts are those of 64-bit systems."""

import ctypes
import struct

from flavorman._system import system

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from flavorman._stamps import Facts

_VERSION_ASKED = 1 << 22 | 2 << 12
_MOST_DEVICES, _MOST_EXTENSIONS, _EXTENSION_SIZE = 64, 1024, 260
_DEVICE_LOCAL = 1
_INTEGRATED, _DISCRETE = 1, 2
# Each structure's type and size.
_APPLICATION, _INSTANCE = (0, 48), (1, 64)
_PROPERTIES, _IDENTITY, _DRIVER, _PCI = (1000059001, 840), (1000071004, 64), (1000196000, 536), (1000212000, 32)


def main(order: tuple[str, ...], send: "Callable[[Facts], None]") -> None:
    """`Found` in detector.py lists the facts of a device. They come in the loader's order."""
    loader, *drivers = order
    send({})
    if get_address := _entry(loader, "vkGetInstanceProcAddr"):
        devices = _devices(get_address)
    else:  # as in many containers
        entries = (_entry(driver, "vk_icdGetInstanceProcAddr") for driver in dict.fromkeys(drivers))
        devices = [device for entry in entries if entry for device in _devices(entry)]
        devices.sort(key=_rank)
    cards = [(device.pop("pci"), device.pop("uuid")) for device in devices]
    send({"devices": devices, "cards": cards, "mapped": system.mapped_libraries(), "is_complete": True})


def _rank(device: "Facts") -> tuple[bool, bool, bool, str]:
    """As the loader that an engine brings will sort them."""
    return device["type"] != _DISCRETE, device["type"] != _INTEGRATED, not device["pci"], device["pci"] or ""


def _entry(library: str, function: str) -> "Any":
    try:
        entry = getattr(ctypes.CDLL(library), function)
    except (OSError, AttributeError):
        return None
    entry.restype, entry.argtypes = ctypes.c_void_p, [ctypes.c_void_p, ctypes.c_char_p]
    return entry


def _devices(get_address: "Any") -> "list[Facts]":
    instance = ctypes.c_void_p()

    def call(name: str, *arguments: "Any") -> int | None:
        address = get_address(instance, name.encode())
        function = ctypes.CFUNCTYPE(ctypes.c_int, *[ctypes.c_void_p] * len(arguments))
        return int(function(address)(*arguments)) if address else None

    application = _structure(_APPLICATION)
    struct.pack_into("I", application, 44, _VERSION_ASKED)
    request = _structure(_INSTANCE)
    struct.pack_into("P", request, 24, ctypes.addressof(application))
    if call("vkCreateInstance", request, None, ctypes.byref(instance)) != 0:
        return []
    count, handles = ctypes.c_uint32(_MOST_DEVICES), (ctypes.c_void_p * _MOST_DEVICES)()
    status = call("vkEnumeratePhysicalDevices", instance, ctypes.byref(count), handles)
    return [_describe(handle, call) for handle in handles[: count.value]] if status is not None and status >= 0 else []


def _describe(device: int | None, call: "Callable[..., int | None]") -> "Facts":
    count, extensions = (
        ctypes.c_uint32(_MOST_EXTENSIONS),
        ctypes.create_string_buffer(_MOST_EXTENSIONS * _EXTENSION_SIZE),
    )
    call("vkEnumerateDeviceExtensionProperties", device, None, ctypes.byref(count), extensions)
    pci = _structure(_PCI) if b"VK_EXT_pci_bus_info\0" in extensions.raw else None
    driver = _structure(_DRIVER, pci)
    identity = _structure(_IDENTITY, driver)
    properties = _structure(_PROPERTIES, identity)
    if call("vkGetPhysicalDeviceProperties2", device, properties) is None:  # Vulkan 1.0
        call("vkGetPhysicalDeviceProperties", device, ctypes.byref(properties, 16))
    version, _, vendor, _, kind, name = struct.unpack_from("5I256s", properties, 16)

    memory = ctypes.create_string_buffer(520)
    call("vkGetPhysicalDeviceMemoryProperties", device, memory)
    heaps = list(struct.iter_unpack("QI4x", memory.raw[264:]))[: struct.unpack_from("I", memory, 260)[0]]
    uuid = identity.raw[16:32]
    return {
        "name": name.partition(b"\0")[0].decode(errors="replace"),
        "type": kind,
        "vendor": vendor,
        "driver": struct.unpack_from("I", driver, 16)[0],
        "version": f"{version >> 22 & 0x7F}.{version >> 12 & 0x3FF}",
        "memory": max((size for size, flags in heaps if flags & _DEVICE_LOCAL), default=0),
        "pci": "{:04x}:{:02x}:{:02x}.{:x}".format(*struct.unpack_from("4I", pci, 16)) if pci else None,
        "uuid": uuid.hex() if any(uuid) else None,
    }


def _structure(
    kind: tuple[int, int], following: "ctypes.Array[ctypes.c_char] | None" = None
) -> "ctypes.Array[ctypes.c_char]":
    memory = ctypes.create_string_buffer(kind[1])
    struct.pack_into("I4xP", memory, 0, kind[0], ctypes.addressof(following) if following else 0)
    return memory
