"""Lists the Vulkan devices in a child process, since a driver may hang or crash.

The offsets into Vulkan's structures are those of 64-bit systems.
"""

import ctypes
import struct

from flavorman._ground.system import system

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from flavorman._ground.stamping import Facts

_VERSION_ASKED = 1 << 22 | 2 << 12
_MOST_DEVICES, _MOST_EXTENSIONS, _EXTENSION_SIZE = 64, 1024, 260
_DEVICE_LOCAL = 1
_INTEGRATED, _DISCRETE = 1, 2
_ERRORS: "dict[int | None, str]" = {
    -1: "VK_ERROR_OUT_OF_HOST_MEMORY",
    -2: "VK_ERROR_OUT_OF_DEVICE_MEMORY",
    -3: "VK_ERROR_INITIALIZATION_FAILED",
    -4: "VK_ERROR_DEVICE_LOST",
    -6: "VK_ERROR_LAYER_NOT_PRESENT",
    -9: "VK_ERROR_INCOMPATIBLE_DRIVER",
}
# Each structure's type and size.
_APPLICATION, _INSTANCE = (0, 48), (1, 64)
_PROPERTIES, _IDENTITY, _DRIVER, _PCI = (1000059001, 840), (1000071004, 64), (1000196000, 536), (1000212000, 32)


class _Refused(Exception):
    """Raised when a Vulkan function fails."""

    def __init__(self, function: str, status: int | None) -> None:
        super().__init__(f"{function} failed with {_ERRORS.get(status, f'status {status}')}")


def main(task: tuple[str, tuple[str, ...], tuple[str, ...]], send: "Callable[[Facts], None]") -> None:
    """Sends the facts of each device, in the loader's order. `VulkanDevice` in report.py lists them."""
    loader, drivers, held = task
    send({})
    before = system.mapped_libraries()
    for library in held:
        ctypes.CDLL(library)
    # Each driver is opened here first, since the loader silently skips a driver that does not load, and unloads one
    # that shows no device.
    entries = {driver: _entry(driver, "vk_icdGetInstanceProcAddr") for driver in drivers}
    failures = [(driver, entry) for driver, entry in entries.items() if isinstance(entry, str)]
    get_address, devices = _entry(loader, "vkGetInstanceProcAddr"), []
    is_without_loader = isinstance(get_address, str)  # as in many containers
    sources = entries if is_without_loader else {loader: get_address}
    for source, entry in sources.items():
        if isinstance(entry, str):
            continue
        try:
            devices += _devices(entry)
        except _Refused as refusal:
            failures.append((source, str(refusal)))
    if is_without_loader:
        devices.sort(key=_loader_sort_key)
    cards = [(device.pop("pci"), device.pop("uuid"), device.pop("luid")) for device in devices]
    mapped = [path for path in system.mapped_libraries() if path not in before]
    send({"devices": devices, "cards": cards, "failures": failures, "mapped": mapped, "is_complete": True})


def _loader_sort_key(device: "Facts") -> tuple[bool, bool, bool, str]:
    """Sorts devices as the loader that an engine bundles will: discrete, then integrated, each by PCI address."""
    return device["type"] != _DISCRETE, device["type"] != _INTEGRATED, not device["pci"], device["pci"] or ""


def _entry(library: str, function: str) -> "Any":
    """Returns a library's function, or the error message if it cannot be loaded."""
    try:
        entry = getattr(ctypes.CDLL(library), function)
    except (OSError, AttributeError) as error:
        return str(error)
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
    if (status := call("vkCreateInstance", request, None, ctypes.byref(instance))) != 0:
        raise _Refused("vkCreateInstance", status)
    count, handles = ctypes.c_uint32(_MOST_DEVICES), (ctypes.c_void_p * _MOST_DEVICES)()
    status = call("vkEnumeratePhysicalDevices", instance, ctypes.byref(count), handles)
    if status is None or status < 0:
        raise _Refused("vkEnumeratePhysicalDevices", status)
    return [_describe(handle, call) for handle in handles[: count.value]]


def _describe(device: int | None, call: "Callable[..., int | None]") -> "Facts":
    count = ctypes.c_uint32(_MOST_EXTENSIONS)
    extensions = ctypes.create_string_buffer(_MOST_EXTENSIONS * _EXTENSION_SIZE)
    call("vkEnumerateDeviceExtensionProperties", device, None, ctypes.byref(count), extensions)
    pci = _structure(_PCI) if b"VK_EXT_pci_bus_info\0" in extensions.raw else None
    driver = _structure(_DRIVER, pci)
    identity = _structure(_IDENTITY, driver)
    properties = _structure(_PROPERTIES, identity)
    if call("vkGetPhysicalDeviceProperties2", device, properties) is None:  # Vulkan 1.0
        call("vkGetPhysicalDeviceProperties", device, ctypes.byref(properties, 16))
    version, _, vendor, model, kind, name = struct.unpack_from("5I256s", properties, 16)

    memory = ctypes.create_string_buffer(520)
    call("vkGetPhysicalDeviceMemoryProperties", device, memory)
    (heap_count,) = struct.unpack_from("I", memory, 260)
    heaps = list(struct.iter_unpack("QI4x", memory.raw[264:]))[:heap_count]
    uuid = identity.raw[16:32]
    return {
        "name": name.partition(b"\0")[0].decode(errors="replace"),
        "type": kind,
        "vendor": vendor,
        "model": model,
        "driver": struct.unpack_from("I", driver, 16)[0],
        "version": f"{version >> 22 & 0x7F}.{version >> 12 & 0x3FF}",
        "memory": max((size for size, flags in heaps if flags & _DEVICE_LOCAL), default=0),
        "pci": "{:04x}:{:02x}:{:02x}.{:x}".format(*struct.unpack_from("4I", pci, 16)) if pci else None,
        "uuid": uuid.hex() if any(uuid) else None,
        "luid": identity.raw[48:56].hex() if struct.unpack_from("I", identity, 60)[0] else None,  # Windows' own id
    }


def _structure(
    kind: tuple[int, int], following: "ctypes.Array[ctypes.c_char] | None" = None
) -> "ctypes.Array[ctypes.c_char]":
    """Allocates a Vulkan structure, with its `sType` set and its `pNext` pointing to `following`."""
    structure_type, size = kind
    memory = ctypes.create_string_buffer(size)
    struct.pack_into("I4xP", memory, 0, structure_type, ctypes.addressof(following) if following else 0)
    return memory
