"""Reads the CUDA code in a set of libraries, and works out which GPUs that code fully supports."""

import os
from collections import Counter
from collections.abc import Callable, Mapping

from flavorman._ground.accelerators.cuda import fatbin, targets
from flavorman._ground.accelerators.cuda.fatbin import Fatbin
from flavorman._ground.accelerators.cuda.libraries import cuda_in_soname, kind_of, stem
from flavorman._ground.accelerators.cuda.library_records import RECORDS
from flavorman._ground.accelerators.cuda.rules import NAME
from flavorman._ground.accelerators.cuda.targets import CudaTarget
from flavorman._ground.base.versions import newest
from flavorman._ground.binary.constants import texts_among
from flavorman._ground.binary.library import reading
from flavorman._ground.binary.reader import Library
from flavorman._ground.model.requirements import GpuCode


def code_size(library: Library) -> int:
    return sum(size for name, (_, size) in library.sections.items() if name in fatbin.SECTIONS)


def read_gpu_code(libraries: Mapping[str, Library]) -> GpuCode | None:
    """Returns the CUDA code of these libraries together; None if they neither have any nor link to CUDA.

    The library with the most GPU code decides the targets. NVIDIA's own libraries pick a kernel for each GPU, so all
    their targets count.
    """
    found: dict[str, list[Fatbin]] = {}
    nvidia_paths = {path for path, library in libraries.items() if kind_of(library.soname or os.path.basename(path))}
    for path, library in libraries.items():
        with reading(path) as reader:
            found[path] = fatbin.read(reader, library, search_data=path not in nvidia_paths)
    main = max(found, key=lambda path: sum(each.size for each in found[path]), default=None)
    if main and main not in nvidia_paths:
        found[main] = _without_static_nvidia_code(found[main], main, libraries[main])
    everything = [each for fatbins in found.values() for each in fatbins]
    all_sass = {target for each in everything for target in each.sass}
    all_ptx = {target for each in everything for target in each.ptx}

    sass, ptx = all_sass, all_ptx
    if main and main not in nvidia_paths:
        with_code = [each for each in found[main] if not each.is_stub] or found[main]
        deciding = [each for each in with_code if _is_portable(each)] or with_code
        sass = _majority_targets([each.sass for each in deciding], targets.sass_fits)
        ptx = _majority_targets([each.ptx for each in deciding], targets.ptx_fits)
        if not sass and not ptx:  # each fatbin is for one kind of GPU, and the library picks among them
            sass, ptx = all_sass, all_ptx

    needed = [soname for library in libraries.values() for soname in library.needed]
    code = GpuCode(
        NAME,
        toolkit=newest(*{each.cuda for each in everything}, *map(cuda_in_soname, needed)),
        machine_code=tuple(targets.names("sm", [sass])),
        portable_code=tuple(targets.names("compute", [ptx])),
        partial_code=(*targets.names("sm", [all_sass - sass]), *targets.names("compute", [all_ptx - ptx])),
    )
    links_to_cuda = any(kind_of(soname) not in (None, "driver") for soname in needed)
    return code if code.targets or links_to_cuda else None


def _without_static_nvidia_code(fatbins: list[Fatbin], path: str, library: Library) -> list[Fatbin]:
    """Drops the fatbins of NVIDIA's statically linked libraries, which may support more GPUs than the library's own.

    A linker puts a program's own objects before those that it takes from libraries. So the library's own fatbins end
    with the last one that has the same targets as the first.
    """
    kinds = [(each.sass, each.ptx) for each in fatbins]
    first = next((kind for kind, each in zip(kinds, fatbins, strict=True) if not each.is_stub), None)
    if first is None or first == kinds[-1]:
        return fatbins
    linked = set(map(stem, library.needed))
    signatures = [record.signature for record in RECORDS.values() if record.signature and record.stem not in linked]
    if not texts_among(signatures, path, library):
        return fatbins
    return fatbins[: len(kinds) - kinds[::-1].index(first)]


def _is_portable(code: Fatbin) -> bool:
    """Returns whether a fatbin serves more than one generation of GPUs.

    Any other fatbin holds a fast path for its one generation, which the other generations do without.
    """
    return bool(code.ptx) or len({target.capability // 10 for target in code.sass}) > 1


def _majority_targets(fatbins: list[frozenset[CudaTarget]], fits: Callable[[CudaTarget, int], bool]) -> set[CudaTarget]:
    """Returns the targets that more than half of the fatbins support.

    First come the targets that most fatbins have exactly. A further target is added if none of those serves it, and
    most fatbins do, some of them with code for an earlier target.
    """
    kinds = Counter(fatbins)

    def holds_for_most(test: Callable[[CudaTarget, CudaTarget], bool], target: CudaTarget) -> bool:
        return 2 * sum(count for kind, count in kinds.items() if any(test(own, target) for own in kind)) > len(fatbins)

    def serves(own: CudaTarget, target: CudaTarget) -> bool:
        return fits(own, target.capability)

    present = sorted(set().union(*kinds))
    listed = {target for target in present if holds_for_most(CudaTarget.__eq__, target)}
    for target in present:
        if not any(serves(own, target) for own in listed) and holds_for_most(serves, target):
            listed.add(target)
    return listed
