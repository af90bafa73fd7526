"""Says which libraries a build lacks, and where to get them."""

from flavorman import _system_libraries, _text
from flavorman._cuda import libraries as cuda_libraries
from flavorman._host.model import Host
from flavorman._manifest.model import Build, Need
from flavorman._numbers import major
from flavorman._resolver.fit import Misfit
from flavorman._resolver.supply import Supply

_LAST_CUDATOOLKIT_MAJOR = 11  # conda-forge's one package for the whole toolkit; it was split after that


def missing_libraries(build: Build, supply: Supply, host: Host) -> Misfit:
    absent = [need for need, refusals in supply.unmet.items() if not refusals]
    problems = (
        [f"It needs {_text.join(absent)}, which neither this machine nor any runtime has."] if absent else []
    )
    problems += [f"It needs {need}, but {refusals}." for need, refusals in supply.unmet.items() if refusals]

    fixes = []
    for need in supply.unmet:
        if not cuda_libraries.is_cuda_family(need.soname):
            fixes.append(
                f"For {need.soname}, {_system_libraries.how_to_get(need.soname) or 'install its package'}."
            )
    if of_cuda := [need for need in supply.unmet if cuda_libraries.is_cuda_family(need.soname)]:
        fix = _cuda_fix(build, of_cuda, supply, host)
        if fix is None:
            return Misfit("missing-library", " ".join(problems))
        fixes += [fix] if fix else []
    return Misfit("missing-library", " ".join(problems), " ".join(fixes))


def _cuda_fix(build: Build, unmet: list[Need], supply: Supply, host: Host) -> str | None:
    if all("(install" in supply.unmet[need] for need in unmet):
        return ""  # a runtime would do, and its refusal names the system package that it lacks
    if any(".whl has no code" in supply.unmet[need] for need in unmet):
        return None  # NVIDIA's own releases leave this GPU out
    if not build.cuda or host.jetson:
        return (
            "Install them (JetPack has them on Jetson), and set CUDA_HOME if the loader does not find them."
        )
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
