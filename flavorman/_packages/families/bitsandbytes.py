"""Models bitsandbytes, which has a library for each CUDA and loads the one that torch or a variable selects."""

import re

from flavorman._ground.base.versions import major, parts
from flavorman._packages.families.package import Package
from flavorman._packages.model.distribution import Binary
from flavorman._packages.model.findings import Effect, Finding, ForAnotherTorch, ThroughTorch, WrongVariable


def chosen_library(package: Package, torch: Package, cuda: str | None, asked: str | None) -> Binary | Finding | None:
    """Returns the library that the package would load, or a finding that says why none would work.

    Returns None if its libraries are not named after CUDA versions. `cuda` is torch's CUDA version, and `asked` is the
    value of the package's environment variable.
    """
    offered = {}
    for library in package.libraries:
        if library.code_size and (named := re.search(r"cuda([0-9]{2})([0-9])\.", library.name)):
            offered[int(named[1]), int(named[2])] = library
    if not offered:
        return None
    if not cuda:
        return Finding(
            "cpu-build", f"It uses the same CUDA as {torch}, which has no CUDA.", Effect.NONE, ThroughTorch()
        )
    if asked:
        version = next((each for each in offered if "".join(map(str, each)) == asked), None)
        if version and version[0] == major(cuda):
            return offered[version]
        lacks = f"which is not torch's CUDA {cuda}" if version else "for which it has no library"
        variable = package.project.chosen_by
        return Finding("missing-library", f"{variable} is '{asked}', {lacks}.", Effect.NO_GPU, WrongVariable(variable))
    same_major = sorted(version for version in offered if version[0] == major(cuda))
    if not same_major:
        problem = f"It has no library for CUDA {major(cuda)}, which {torch} is built with."
        is_too_old = major(cuda) > max(offered)[0]
        return Finding("companion-mismatch", problem, Effect.NO_GPU, ForAnotherTorch(has_another_release=is_too_old))
    if parts(cuda)[:2] not in offered and package.distribution.is_among(package.project.needs_exact_cuda):
        problem = (
            f"It needs a library of its own for exactly CUDA {cuda}, which {torch} is built with, and it has none."
        )
        return Finding("companion-mismatch", problem, Effect.NO_GPU, ForAnotherTorch(has_another_release=True))
    no_newer = [version for version in same_major if version <= parts(cuda)[:2]]
    return offered[no_newer[-1] if no_newer else same_major[0]]
