"""Converts the versions of GCC's C++ library, libstdc++, into one number: the GLIBCXX version."""

from collections.abc import Iterable

from flavorman._ground.base.versions import is_dotted, newest, parts

# By release of GCC: the GLIBCXX version that it introduced, and the CXXABI version if it introduced one.
_RELEASES = {
    "4.8": ("3.4.18", "1.3.7"),
    "4.9": ("3.4.20", "1.3.8"),
    "5": ("3.4.21", "1.3.9"),
    "6": ("3.4.22", "1.3.10"),
    "7": ("3.4.23", "1.3.11"),
    "8": ("3.4.25", None),
    "9": ("3.4.26", "1.3.12"),
    "10": ("3.4.28", None),
    "11": ("3.4.29", "1.3.13"),
    "12": ("3.4.30", None),
    "13": ("3.4.31", "1.3.14"),
    "13.2": ("3.4.32", None),
    "14": ("3.4.33", "1.3.15"),
    "15": ("3.4.34", None),
}


def glibcxx_of_symbols(versions: Iterable[str]) -> str | None:
    """Returns the oldest GLIBCXX that has all these symbol versions, such as GLIBCXX_3.4.30 and CXXABI_1.3.15."""
    pairs = [(family, number) for family, _, number in (version.partition("_") for version in versions)]
    found = [number for family, number in pairs if family == "GLIBCXX" and is_dotted(number)]
    if abi := newest(*(number for family, number in pairs if family == "CXXABI" and is_dotted(number))):
        found += [glibcxx for glibcxx, cxxabi in _RELEASES.values() if cxxabi and parts(cxxabi) <= parts(abi)]
    return newest(*found)


def glibcxx_of_release(version: str | None) -> str | None:
    """Returns the GLIBCXX version that a runtime provides.

    `version` is either GCC's version, as packages of libstdc++ have it, or the GLIBCXX version itself.
    """
    if not version or not is_dotted(version):
        return None
    if version.startswith("3.4."):
        return version
    return newest(*(glibcxx for gcc, (glibcxx, _) in _RELEASES.items() if parts(gcc) <= parts(version)))
