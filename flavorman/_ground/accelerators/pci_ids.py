"""Maps PCI device ids to GPU targets. The tables hold hexadecimal ids, alone or as ranges."""

AMD, INTEL = 0x1002, 0x8086

# From AMD's GPUOpen-Tools/device_info, January 2026. A few cards with 73FF are gfx1031, and are recognised by name.
_GFX_TARGETS = {
    "gfx803": "67DF",
    "gfx900": "687F",
    "gfx1010": "7310-731F",
    "gfx1012": "7340-734F",
    "gfx1030": "73A0-73A3 73A5 73AB 73AE 73AF 73BF",
    "gfx1031": "73C0 73C1 73C3 73CE 73DF",
    "gfx1032": "73E0 73E1 73E3 73EF 73FF",
    "gfx1033": "163F",
    "gfx1034": "7420-7424 743F",
    "gfx1035": "164D 1681",
    "gfx1036": "13C0 1506 164E",
    "gfx1100": "73A8 7448-744C 745E",
    "gfx1101": "73C4 73C5 73C8 7460 7461 7470 7478 747E",
    "gfx1102": "73F0 7480 7481 7483 7487 7489 748B 7499",
    "gfx1103": "15BF 15C8 1900 1901",
    "gfx1150": "150E",
    "gfx1151": "1586",
    "gfx1152": "1114",
    "gfx1153": "1902",
    "gfx1200": "7590",
    "gfx1201": "7550 7551",
}

# From intel/compute-runtime, 2025. These are the families that PyTorch supports, so of Meteor Lake and Arrow Lake
# only the H series is here.
_INTELS_FAMILIES = {
    "dg2": "4F80-4F88 5690-56C2",
    "bmg": "E202-E223",
    "pvc": "0BD0 0BD4-0BDB 0B69 0B6E",
    "mtl": "7D55 7DD5",
    "arl": "7D51 7DD1",
    "lnl": "6420 64A0 64B0",
    "ptl": "B080-B083 B08F B090 B0A0 B0B0 FD80 FD81",
}


def target_of(vendor: int, device: int) -> str:
    """Returns AMD's target or Intel's family for a device id; an empty string if the id is unknown."""
    for target, ids in {AMD: _GFX_TARGETS, INTEL: _INTELS_FAMILIES}.get(vendor, {}).items():
        for first, _, last in (each.partition("-") for each in ids.split()):
            if int(first, 16) <= device <= int(last or first, 16):
                return target
    return ""
