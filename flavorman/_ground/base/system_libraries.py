"""Facts about the libraries that come with an operating system, and the packages that hold them."""

import os
import re

from flavorman._ground.base.versions import is_dotted

# The libraries that every process has. Their versions are checked separately, as `libc` and `glibcxx`.
_BASE = (
    r"lib(c|m|dl|rt|pthread|util|resolv|nsl|anl|mvec|gcc_s|stdc\+\+)\.so(\.[0-9]+)?|ld-(linux|musl).*|libc\.musl.*"
    r"|(api|ext)-ms-.*|(kernel32|kernelbase|ntdll|user32|gdi32|advapi32|shell32|ole32|oleaut32|ws2_32|wsock32"
    r"|shlwapi|crypt32|bcrypt|dbghelp|psapi|iphlpapi|setupapi|version|winmm|msvcrt|ucrtbase|rpcrt4|dxgi"
    r"|cfgmgr32|comdlg32|secur32|userenv)\.dll"
)

# The libraries that a machine known only by name is assumed to have, or to get from its system's own packages.
_USUAL = (
    r"lib(gomp|quadmath|gfortran|atomic|z|bz2|lzma|zstd|ssl|crypto|crypt|numa|uuid|expat|udev|usb-1\.0|idn2|elf|tinfo"
    r"|drm\w*|E?GL\w*|OpenGL|X\w+|xcb[\w-]*|ICE|SM|g(lib|thread|object)-2\.0|vulkan|OpenCL)\.so[.0-9]*"
    r"|(vcruntime|msvcp|vcomp|concrt)140\w*\.dll|(d3d1[12]|dxcore|opengl32|opencl|vulkan-1|imm32|mpr|netapi32|ncrypt"
    r"|imagehlp|powrprof|pdh|winhttp|wininet|wldap32|mswsock|normaliz|comctl32|dwmapi|uxtheme|bcryptprimitives)\.dll"
)

_VISUAL_CPP = "install the Microsoft Visual C++ Redistributable (or conda-forge's vc14_runtime)"
_ARM_PERFORMANCE = "install Arm Performance Libraries and put their lib folder on LD_LIBRARY_PATH"


def _packages(apt: str, dnf: str, conda: str) -> str:
    return (
        f"install the system package {apt} (Debian, Ubuntu) or {dnf} (RHEL, Fedora); with no root, install "
        f"{conda} from conda-forge and put its lib folder on LD_LIBRARY_PATH"
    )


# The libraries that detection looks for on each system, and how to get each.
COMMON = {
    "linux": {
        "libgomp.so.1": _packages("libgomp1", "libgomp", "libgomp"),
        "libquadmath.so.0": _packages("libquadmath0", "libquadmath", "libgcc"),
        "libz.so.1": _packages("zlib1g", "zlib", "libzlib"),
        "libstdc++.so.6": _packages("libstdc++6", "libstdc++", "libstdcxx"),
        "libarmpl_lp64_mp.so": _ARM_PERFORMANCE,
    },
    "macos": {"libomp.dylib": "run `brew install libomp` (or install conda-forge's llvm-openmp)"},
    "windows": dict.fromkeys(
        ("vcruntime140.dll", "vcruntime140_1.dll", "msvcp140.dll", "msvcp140_1.dll", "vcomp140.dll"), _VISUAL_CPP
    ),
}
OFTEN_MISSING = {
    "libomp140.x86_64.dll": "install Visual Studio's C++ tools, which are the only source of it, or use another release"
}
ONLY_ON = {"libquadmath.so.0": "x86_64", "libarmpl_lp64_mp.so": "aarch64"}

CPP_LIBRARY = "libstdc++.so.6"
_OF_THE_COMPILER = (CPP_LIBRARY, "libgcc_s.so.1")

# The libraries that a conda package's programs may link to, beyond those that its library links to.
OPENSSL = {
    "linux": ("libssl.so.3", "libcrypto.so.3"),
    "macos": ("libssl.3.dylib", "libcrypto.3.dylib"),
    "windows": ("libssl-3-x64.dll", "libcrypto-3-x64.dll"),
}
OF_CONDA_PROGRAMS = tuple(soname for sonames in OPENSSL.values() for soname in sonames)

PART_OF_MACOS = ("/usr/lib/", "/System/")


def comparable(soname: str) -> str:
    """Returns a soname in the form for comparing: a DLL's name in lower case, since Windows ignores its case."""
    return soname.lower() if soname.lower().endswith(".dll") else soname


def original_name(file_name: str) -> str:
    """Removes the hash that auditwheel or delvewheel adds to the name of a library that is bundled in a wheel."""
    return re.sub(r"-[0-9a-f]{8,32}(?=\.)", "", file_name)


def soname_by_convention(file_name: str) -> str:
    """Returns the soname that a file's name implies, such as libgomp.so.1 for libgomp.so.1.0.0.

    conda keeps the link with the shorter name in another package.
    """
    return re.sub(r"(\.so\.[0-9]+)\.[0-9]+\.[0-9.]+$", r"\1", comparable(file_name))


def is_base(soname: str) -> bool:
    """Returns whether every process has this library."""
    return re.fullmatch(_BASE, soname, re.IGNORECASE) is not None


def is_usual(soname: str) -> bool:
    """Returns whether a machine can be assumed to have this library, or to get it from its system's packages."""
    return is_base(soname) or re.fullmatch(_USUAL, soname, re.IGNORECASE) is not None


def is_part_of_libc(soname: str) -> bool:
    """Returns whether a library belongs with the system's loader, so that no other copy of it may be substituted."""
    return is_base(soname) and soname not in _OF_THE_COMPILER


def how_to_get(soname: str) -> str | None:
    """Returns a clause that says how to install a library; None if that is not known."""
    return next((known[soname] for known in (*COMMON.values(), OFTEN_MISSING) if soname in known), None)


def is_library_name(name: str) -> bool:
    return re.search(r"\.(so(\.[0-9][0-9A-Za-z.-]*)?|dll|dylib)$", name, re.IGNORECASE) is not None


def is_python_extension(path: str) -> bool:
    return re.search(r"\.(cpython-[^.]+|abi3|pypy[^.]+)\.so$", path) is not None


def version_in_file_name(path: str, soname: str) -> str | None:
    """Returns the version in a file's name, such as 9.5.1 for libcudnn.so.9.5.1.

    Returns None if the name says no more than the soname does.
    """
    version = os.path.basename(path).partition(".so.")[2]
    return version if is_dotted(version) and version != soname.partition(".so.")[2] else None
