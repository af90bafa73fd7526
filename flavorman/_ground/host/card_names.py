"""Well-known cards, by their targets. A name is matched without its spaces, dashes and maker."""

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
        "GTX 1660",
        "GTX 1660 Ti",
        *(f"RTX {n}" for n in (2060, 2070, 2080, "2080 Ti")),
    ),
    "sm_80": ("A30", "A100", "A800"),
    "sm_86": (
        *("A2", "A10", "A10G", "A16", "A40", "RTX A4000", "RTX A5000", "RTX A6000"),
        *(f"RTX {n}{ti}" for n in (3050, 3060, 3070, 3080, 3090) for ti in ("", " Ti")),
    ),
    "sm_87": ("Jetson Orin", "Jetson AGX Orin", "Jetson Orin NX", "Jetson Orin Nano"),
    "sm_89": (
        "L4",
        "L40",
        "L40S",
        "RTX 6000 Ada",
        *(f"RTX {n}" for n in (4050, 4060, "4060 Ti", 4070, "4070 Ti", 4080, 4090)),
    ),
    "sm_90": ("GH200", "H20", "H100", "H200", "H800"),
    "sm_100": ("B100", "B200", "GB200"),
    "sm_103": ("B300", "GB300"),
    "sm_110": ("Jetson Thor", "Jetson AGX Thor", "Jetson T4000", "Jetson T5000"),
    "sm_120": ("RTX PRO 6000", *(f"RTX {n}" for n in (5050, 5060, "5060 Ti", 5070, "5070 Ti", 5080, 5090))),
    "sm_121": ("GB10", "DGX Spark"),
    "gfx906": ("MI50", "Radeon VII"),
    "gfx908": ("MI100",),
    "gfx90a": ("MI210", "MI250", "MI250X"),
    "gfx942": ("MI300X", "MI325X"),
    "gfx1030": ("RX 6800", "RX 6800 XT", "RX 6900 XT"),
    "gfx1031": ("RX 6700 XT",),
    "gfx1032": ("RX 6600", "RX 6600 XT"),
    "gfx1100": ("RX 7900 XT", "RX 7900 XTX"),
    "gfx1101": ("RX 7700 XT", "RX 7800 XT"),
    "gfx1102": ("RX 7600",),
    "gfx1200": ("RX 9060 XT",),
    "gfx1201": ("RX 9070", "RX 9070 XT"),
}

# These come on one board with an Arm processor, as every Jetson does.
ON_ARM = ("GH200", "GB200", "GB300", "GB10", "DGX Spark")

# A Jetson's driver comes with its JetPack. These are the CUDA versions of JetPack 4.6, 5.1, 6.2 and 7.0.
CUDA_OF_JETSONS = {"sm_53": "10.2", "sm_62": "10.2", "sm_72": "11.4", "sm_87": "12.6", "sm_110": "13.0"}
