"""Reads the CUDA code in a set of libraries."""

from collections.abc import Mapping

from flavorman._accelerators.cuda import fatbin, targets
from flavorman._accelerators.cuda.libraries import cuda_in_soname, kind_of
from flavorman._accelerators.cuda.rules import NAME
from flavorman._base.versions import newest
from flavorman._binary.library import reading
from flavorman._binary.reader import Library
from flavorman._model.requirements import GpuCode


def read_gpu_code(libraries: Mapping[str, Library]) -> GpuCode | None:
    found = []
    for path, library in libraries.items():
        with reading(path) as reader:
            found.append(fatbin.read(reader, library))
    needed = [soname for library in libraries.values() for soname in library.needed]
    code = GpuCode(
        NAME,
        toolkit=newest(*(each.cuda for each in found), *map(cuda_in_soname, needed)),
        machine_code=tuple(targets.names("sm", (each.sass for each in found))),
        portable_code=tuple(targets.names("compute", (each.ptx for each in found))),
    )
    links_to_cuda = any(kind_of(soname) not in (None, "driver") for soname in needed)
    return code if code.targets or links_to_cuda else None
