"""Lists the graphics cards on Windows through SetupAPI, which needs no compute driver."""

import re
import sys
from typing import NamedTuple

_DISPLAY_CLASS = "4d36e968-e325-11ce-bfc1-08002be10318"
_ONLY_PRESENT = 2
_DESCRIPTION, _BUS, _ADDRESS = 0x00, 0x15, 0x1C  # a device's properties
_LONGEST = 512


class WindowsCard(NamedTuple):
    vendor: int
    device: int
    name: str
    pci: str | None


def windows_cards(vendor: int) -> list[WindowsCard]:
    """Lists one vendor's cards, in the order of their PCI addresses.

    Virtual adapters have no vendor, so are left out.
    """
    if sys.platform != "win32":
        return []
    import ctypes
    import uuid
    from ctypes import wintypes

    class Element(ctypes.Structure):
        _fields_ = (("size", wintypes.DWORD), ("about", wintypes.DWORD * 5), ("reserved", ctypes.c_void_p))

    setup = ctypes.WinDLL("setupapi")
    setup.SetupDiGetClassDevsW.restype = ctypes.c_void_p
    listing = ctypes.c_void_p(setup.SetupDiGetClassDevsW(uuid.UUID(_DISPLAY_CLASS).bytes_le, None, None, _ONLY_PRESENT))
    element = Element(ctypes.sizeof(Element))

    def value_of(number: int) -> bytes | None:
        value = ctypes.create_string_buffer(_LONGEST)
        arguments = ctypes.byref(element), number, None, value, _LONGEST, None
        return value.raw if setup.SetupDiGetDeviceRegistryPropertyW(listing, *arguments) else None

    cards, position = [], 0
    while setup.SetupDiEnumDeviceInfo(listing, position, ctypes.byref(element)):
        position += 1
        instance = ctypes.create_unicode_buffer(_LONGEST)
        setup.SetupDiGetDeviceInstanceIdW(listing, ctypes.byref(element), instance, _LONGEST, None)
        if ids := re.match(rf"PCI\\VEN_{vendor:04X}&DEV_([0-9A-F]{{4}})", instance.value, re.IGNORECASE):
            name = (value_of(_DESCRIPTION) or b"").decode("utf-16-le", "replace").partition("\0")[0]
            bus, address = value_of(_BUS), value_of(_ADDRESS)
            pci = f"0000:{bus[0]:02x}:{address[2]:02x}.{address[0] & 7}" if bus and address else None
            cards.append(WindowsCard(vendor, int(ids[1], 16), name, pci))
    setup.SetupDiDestroyDeviceInfoList(listing)
    return sorted(cards, key=lambda card: card.pci or "")
