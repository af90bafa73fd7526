"""Looks up well-known cards by name, and gives their targets.

A name is matched without its spaces, dashes, maker and edition. To add a card, list its name under its target.
"""

import re
from functools import cache

CARDS = {
    "sm_35": ("K20", "K40", "GTX 780"),
    "sm_37": ("K80",),
    "sm_50": ("M10", "GTX 750", "GTX 750 Ti"),
    "sm_52": ("M40", "M60", "GTX 960", "GTX 970", "GTX 980", "GTX 980 Ti"),
    "sm_53": ("Jetson Nano", "Jetson TX1"),
    "sm_60": ("P100",),
    "sm_61": (
        "P4",
        "P40",
        "Titan Xp",
        *(f"GTX {n}" for n in (1050, "1050 Ti", 1060, 1070, "1070 Ti", 1080, "1080 Ti")),
    ),
    "sm_62": ("Jetson TX2",),
    "sm_70": ("V100", "Titan V"),
    "sm_72": ("Jetson Xavier", "Jetson AGX Xavier", "Jetson Xavier NX"),
    "sm_75": (
        "T4",
        "Titan RTX",
        "GTX 1650",
        "GTX 1650 Ti",
        "MX450",
        "MX550",
        "GTX 1660",
        "GTX 1660 Ti",
        *(f"RTX {n}" for n in (2060, 2070, 2080, "2080 Ti")),
    ),
    "sm_80": ("A30", "A100", "A800"),
    "sm_86": (
        *(
            "A2",
            "A10",
            "A10G",
            "A16",
            "A40",
            "RTX 2050",
            "RTX A1000",
            "RTX A2000",
            "RTX A3000",
            "RTX A4000",
            "RTX A5000",
            "RTX A6000",
        ),
        *(f"RTX {n}{ti}" for n in (3050, 3060, 3070, 3080, 3090) for ti in ("", " Ti")),
    ),
    "sm_87": ("Jetson Orin", "Jetson AGX Orin", "Jetson Orin NX", "Jetson Orin Nano"),
    "sm_89": (
        "L4",
        "L40",
        "L40S",
        *(f"RTX {n} Ada" for n in (500, 1000, 2000, 3000, 3500, 4000, 5000, 6000)),
        *(f"RTX {n}" for n in (4050, 4060, "4060 Ti", 4070, "4070 Ti", 4080, 4090)),
    ),
    "sm_90": ("GH200", "H20", "H100", "H200", "H800"),
    "sm_100": ("B100", "B200", "GB200"),
    "sm_103": ("B300", "GB300"),
    "sm_110": ("Jetson Thor", "Jetson AGX Thor", "Jetson T4000", "Jetson T5000"),
    "sm_120": ("RTX PRO 6000", *(f"RTX {n}" for n in (5050, 5060, "5060 Ti", 5070, "5070 Ti", 5080, 5090))),
    "sm_121": ("GB10", "DGX Spark"),
    "gfx803": ("RX 470", "RX 480", "RX 570", "RX 580", "RX 590"),
    "gfx900": ("RX Vega 56", "RX Vega 64"),
    "gfx906": ("MI50", "MI60", "Radeon VII"),
    "gfx908": ("MI100",),
    "gfx90a": ("MI210", "MI250", "MI250X"),
    "gfx942": ("MI300X", "MI300A", "MI325X"),
    "gfx950": ("MI350X", "MI355X"),
    "gfx1010": ("RX 5600 XT", "RX 5600M", "RX 5700", "RX 5700 XT"),
    "gfx1012": ("RX 5500", "RX 5500 XT", "RX 5500M"),
    "gfx1030": ("RX 6800", "RX 6800 XT", "RX 6900 XT", "RX 6950 XT", "PRO W6800"),
    "gfx1031": ("RX 6700", "RX 6700 XT", "RX 6750 XT", "RX 6750 GRE", "RX 6850M XT", "RX 6700M", "RX 6800M"),
    "gfx1032": ("RX 6600", "RX 6600 XT", "RX 6650 XT", "RX 6600M", "RX 6650M", "RX 6700S", "RX 6800S"),
    "gfx1034": ("RX 6400", "RX 6500 XT", "RX 6500M"),
    "gfx1035": ("Radeon 660M", "Radeon 680M"),
    "gfx1036": ("Radeon 610M",),
    "gfx1100": ("RX 7900 XT", "RX 7900 XTX", "RX 7900 GRE", "RX 7900M", "PRO W7800", "PRO W7900"),
    "gfx1101": ("RX 7700 XT", "RX 7800 XT", "RX 7700", "RX 7800M", "PRO W7700"),
    "gfx1102": ("RX 7600", "RX 7600 XT", "RX 7650 GRE", "PRO W7600", "RX 7600M", "RX 7600M XT", "RX 7600S", "RX 7700S"),
    "gfx1103": ("Radeon 740M", "Radeon 760M", "Radeon 780M"),
    "gfx1150": ("Radeon 880M", "Radeon 890M"),
    "gfx1151": ("Radeon 8050S", "Radeon 8060S"),
    "gfx1152": ("Radeon 840M", "Radeon 860M"),
    "gfx1200": ("RX 9060 XT", "RX 9060"),
    "gfx1201": ("RX 9070", "RX 9070 XT", "RX 9070 GRE", "AI PRO R9700"),
}

# Intel's cards, by family. Those under "" are the cards that PyTorch does not support.
INTELS_CARDS = {
    "dg2": (
        *(f"Arc A{n}" for n in (310, 380, 580, 750, 770)),
        *(f"Arc A{n}M" for n in (350, 370, 530, 550, 570, 730, 770)),
        *("Arc Pro A40", "Arc Pro A60", "Flex 140", "Flex 170"),
    ),
    "bmg": ("Arc B570", "Arc B580", "Arc Pro B50", "Arc Pro B60"),
    "pvc": ("Max 1100", "Max 1550"),
    "mtl": ("Arc Graphics",),
    "arl": ("Arc 130T", "Arc 140T"),
    "lnl": ("Arc 130V", "Arc 140V"),
    "ptl": ("Arc B370", "Arc B390"),
    "": ("Iris Xe", "UHD", "UHD 620", "UHD 630", "UHD 730", "UHD 770"),
}

# These GPUs come on one board with an Arm processor, as every Jetson does.
ON_ARM = ("GH200", "GB200", "GB300", "GB10", "DGX Spark")

# A Jetson's driver comes with its JetPack. These are the CUDA versions of JetPack 4.6, 5.1, 6.2 and 7.0.
CUDA_OF_JETSONS = {"sm_53": "10.2", "sm_62": "10.2", "sm_72": "11.4", "sm_87": "12.6", "sm_110": "13.0"}

_MAKERS = re.compile(r"nvidia|geforce|tesla|jetson|amd|radeon(?!.?vii)|instinct|intel|data center|\((r|tm)\)|[\s_-]")
# The suffixes that drivers and shops add to a name.
_EDITION = re.compile(
    r"\b(sxm[0-9]?|pcie|nvl[0-9]*|hbm[0-9]e?|[0-9]+gb?|laptop|mobile|(with )?max-q( design)?"
    r"|super|series|gpu|graphics|generation)\b|\((?!r\)|tm\))[^)]*\)"
)


def card_named(name: str) -> tuple[str, str] | None:
    """Returns a card's usual name and its target, or None for a name with no model, such as "Radeon Graphics"."""
    if not key_for(name):
        return None
    keys = (prefix + key_for(name) for prefix in ("", "rtx", "arc"))
    return next(filter(None, map(cards_by_key().get, keys)), None)


def key_for(name: str) -> str:
    """Returns the part of a card's name that identifies its model, in the form that is used for matching."""
    return _MAKERS.sub("", _EDITION.sub("", name.lower()))


@cache
def cards_by_key() -> dict[str, tuple[str, str]]:
    """Maps each known card's key to its usual name and its target."""
    return {key_for(name): (name, target) for target, names in (CARDS | INTELS_CARDS).items() for name in names}
