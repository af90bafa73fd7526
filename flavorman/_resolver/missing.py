"""Says which libraries a build lacks, and where to get them."""

from flavorman._accelerators.cuda import libraries as cuda_libraries
from flavorman._base import system_libraries, words
from flavorman._base.versions import major
from flavorman._model.host import Host
from flavorman._model.manifest import Build, Need, Runtime
from flavorman._resolver.fit import Misfit
from flavorman._resolver.supply import Supply, name_of

_LAST_CUDATOOLKIT_MAJOR = 11  # conda-forge's one package for the whole toolkit; it was split after that


def missing_libraries(build: Build, supply: Supply, host: Host) -> Misfit:
    absent = [need for need, refusals in supply.unmet.items() if not refusals]
    problems = [f"It needs {words.join(absent)}, which neither this machine nor any runtime has."] if absent else []
    to_install: dict[Need, None] = {}
    can_be_fixed = True
    for need, refusals in supply.unmet.items():
        if refusals:
            told = "; ".join(f"{name_of(refusal.copy)} {refusal.why}" for refusal in refusals[:3])
            problems.append(f"It needs {need}, but {told}.")
        # Where a runtime lacks only a system library, that library is the thing to install.
        easy = (r.unmet for r in refusals if r.unmet and not any(_is_cuda(each) for each in r.unmet))
        to_install |= dict.fromkeys(next(easy, (need,)))
        offered = [refusal for refusal in refusals if isinstance(refusal.copy, Runtime)]
        can_be_fixed &= not (offered and all(refusal.lacks_code for refusal in offered))

    fixes = [
        f"For {need.soname}, {system_libraries.how_to_get(need.soname) or 'install its package'}."
        for need in to_install
        if not _is_cuda(need)
    ]
    fixes += [_cuda_fix(build, host)] if any(map(_is_cuda, to_install)) else []
    return Misfit("missing-library", " ".join(problems), " ".join(fixes) if can_be_fixed else None)


def _is_cuda(need: Need) -> bool:
    return cuda_libraries.is_cuda_family(need.soname)


def _cuda_fix(build: Build, host: Host) -> str:
    if not build.cuda or host.jetson:
        return "Install them (JetPack has them on Jetson), and set CUDA_HOME if the loader does not find them."
    stems = {cuda_libraries.stem(need.soname): need.soname for need in build.needs}
    if major(build.cuda) <= _LAST_CUDATOOLKIT_MAJOR:
        packages = [f"cudatoolkit={build.cuda}"]
    else:
        packages = [f"cuda-version={build.cuda}", "cuda-libraries"]
    if "cudnn" in stems:
        packages.append("cudnn=" + stems["cudnn"].removesuffix(".dll").replace("_", ".").rpartition(".")[2])
    if "nccl" in stems:
        packages.append("nccl")
    prefix = f"~/cuda-{build.cuda}"
    return (
        f"With no root, run `micromamba create -p {prefix} -c conda-forge {' '.join(packages)}` (conda works too) "
        f"and set CUDA_HOME={prefix}."
    )
