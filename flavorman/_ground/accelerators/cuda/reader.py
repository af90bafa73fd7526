"""Reads the CUDA code in a set of libraries, and tells which GPUs it is whole for."""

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
    """The library with the most GPU code decides. NVIDIA's pick a kernel for each GPU, so all their targets count."""
    found: dict[str, list[Fatbin]] = {}
    nvidias = {path for path, library in libraries.items() if kind_of(library.soname or os.path.basename(path))}
    for path, library in libraries.items():
        with reading(path) as reader:
            found[path] = fatbin.read(reader, library, among_its_data=path not in nvidias)
    main = max(found, key=lambda path: sum(each.size for each in found[path]), default=None)
    if main and main not in nvidias:
        found[main] = _without_nvidias(found[main], main, libraries[main])
    everything = [each for fatbins in found.values() for each in fatbins]
    all_sass = {target for each in everything for target in each.sass}
    all_ptx = {target for each in everything for target in each.ptx}

    sass, ptx = all_sass, all_ptx
    if main and main not in nvidias:
        with_code = [each for each in found[main] if not each.is_stub] or found[main]
        judged = [each for each in with_code if _is_portable(each)] or with_code
        sass = _in_most([each.sass for each in judged], targets.sass_fits)
        ptx = _in_most([each.ptx for each in judged], targets.ptx_fits)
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


def _without_nvidias(fatbins: list[Fatbin], path: str, library: Library) -> list[Fatbin]:
    """Leaves out the kernels of NVIDIA's libraries that it links statically, which may serve more GPUs than its own.

    A linker puts a program's own objects before those that it takes from libraries. So its own end with the last
    fatbin that has the targets of the first.
    """
    kinds = [(each.sass, each.ptx) for each in fatbins]
    first = next((kind for kind, each in zip(kinds, fatbins, strict=True) if not each.is_stub), None)
    if first is None or first == kinds[-1]:
        return fatbins
    linked = set(map(stem, library.needed))
    signs = [record.sign for record in RECORDS.values() if record.sign and record.stem not in linked]
    if not texts_among(signs, path, library):
        return fatbins
    return fatbins[: len(kinds) - kinds[::-1].index(first)]


def _is_portable(each: Fatbin) -> bool:
    """One that is not holds a fast path for one generation of GPUs, which others do without."""
    return bool(each.ptx) or len({target.capability // 10 for target in each.sass}) > 1


def _in_most(fatbins: list[frozenset[CudaTarget]], fits: Callable[[CudaTarget, int], bool]) -> set[CudaTarget]:
    """Lists the targets that more than half have; then those that as many serve, some with code for an earlier one."""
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
