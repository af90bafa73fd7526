"""Holds one build against every rule."""

from dataclasses import dataclass, field, replace
from functools import cache

from flavorman._accelerators.cuda import drivers
from flavorman._base import words
from flavorman._base.versions import newest, older
from flavorman._model.host import Driver, Gpu, Host
from flavorman._model.manifest import Build, Manifest
from flavorman._model.request import Request, flavors_meant
from flavorman._resolver import fit
from flavorman._resolver.fit import Code, Misfit
from flavorman._resolver.missing import missing_libraries
from flavorman._resolver.supply import Supplier, Supply

_WAIVED_WHEN_FORCED = ("no-gpu", "driver-too-old", "gpu-architecture")


@dataclass
class Verdict:
    build: Build
    misfits: list[Misfit]
    waived: list[Misfit] = field(default_factory=list)
    code: dict[Gpu, Code] = field(default_factory=dict)
    supply: Supply = field(default_factory=Supply)

    @property
    def covered(self) -> list[Gpu]:
        return [gpu for gpu, code in self.code.items() if code.runs]

    @property
    def gpus(self) -> list[int]:
        return [gpu.index for gpu in (self.code if self.waived else self.covered)]

    @property
    def can_be_fixed(self) -> bool:
        return all(misfit.fix is not None for misfit in self.misfits)


class Judge:
    def __init__(self, host: Host, manifest: Manifest, request: Request) -> None:
        self.host, self.manifest, self.request = host, manifest, request
        self._supplier = Supplier(host, manifest.runtimes)
        # An exact name on another platform must not keep `cu12` or `mkl` from meaning a build here.
        here = [build for build in manifest.builds if fit.is_for_this_kind_of_machine(build, host)]
        on_offer = [(build.flavor, build.cuda) for build in here or manifest.builds]
        self.forced = flavors_meant(request.flavor.value, on_offer) if request.flavor else set()
        self._allows_prereleases = request.names_a_prerelease()
        self._pinned = request.pins_a_version()
        self._supplier_with = cache(lambda driver: Supplier(replace(host, driver=driver), manifest.runtimes))

    def verdict(self, build: Build) -> Verdict:
        host = self.host
        code = {gpu: fit.code_for(build, gpu, host) for gpu in host.gpus} if build.cuda else {}
        verdict = Verdict(build, fit.platform_misfits(build, host), code=code)
        verdict.misfits += [*self._processor(build), *self._request(build), *self._gpu(verdict)]

        forced = build.flavor in self.forced
        gpus = verdict.covered or (list(code) if forced else [])
        verdict.supply = self._supplier.supply(build.needs, build.cuda, gpus, forced)
        if verdict.supply.unmet and fit.is_for_this_kind_of_machine(build, host):
            verdict.misfits.append(self._missing(verdict))
        if self.request.gpu_required_by and not build.cuda:
            source = self.request.gpu_required_by
            problem = f"It is a CPU build, and {source} requires a GPU."
            verdict.misfits.append(Misfit("gpu-required", problem, "Drop that requirement to run on the CPU."))
        if forced:
            # With no GPU at all, even a forced flavor ends on the CPU, which a required GPU forbids.
            waivable = _WAIVED_WHEN_FORCED[1:] if self.request.gpu_required_by else _WAIVED_WHEN_FORCED
            verdict.waived = [m for m in verdict.misfits if m.code in waivable] + verdict.supply.waived
            verdict.misfits = [m for m in verdict.misfits if m.code not in waivable]
        return verdict

    def _processor(self, build: Build) -> list[Misfit]:
        lacking = [feature for feature in build.cpu_features if feature not in self.host.cpu_features]
        if not lacking:
            return []
        problem = f"It needs a processor with {words.join(lacking)}; this one lacks that, or a hypervisor hides it."
        return [Misfit("cpu-feature", problem)]

    def _request(self, build: Build) -> list[Misfit]:
        misfits = []
        pin = f"Ask for it by its version, as in '{self.manifest.name}=={build.version}'."
        if bound := self.request.bound_against(build.version):
            misfits.append(Misfit("version", f"Its version is outside {bound}.", "Widen that specifier."))
        elif build.version.is_prerelease and not self._allows_prereleases:
            misfits.append(Misfit("version", "It is a pre-release, and none was asked for.", pin))
        if build.yanked and not (self._pinned and not bound):
            misfits.append(Misfit("yanked", f"It was withdrawn: {build.yanked}.", pin))
        if (wish := self.request.flavor) and build.flavor not in self.forced:
            problem = f"Its flavor is not {wish.value}, which {wish.source} forces."
            misfits.append(Misfit("flavor", problem, f"Drop that, or force {build.flavor}."))
        return misfits

    def _gpu(self, verdict: Verdict) -> list[Misfit]:
        build, host = verdict.build, self.host
        if not build.cuda:
            return []
        if not host.gpus:
            return [self._no_gpu()]
        misfits = []
        awaits_driver = not verdict.covered and Code.PTX_TOO_NEW in verdict.code.values()
        wanted = fit.driver_misfit(build, host)
        if awaits_driver:
            gpu = next(gpu for gpu, code in verdict.code.items() if code is Code.PTX_TOO_NEW)
            problem = f"For {gpu.sm} it has only PTX, which takes a driver for CUDA {build.cuda} to compile"
        else:
            problem = f"It is built with CUDA {build.cuda} and needs {wanted}"
        if awaits_driver or wanted:
            fix = self.driver_fix(build, awaits_driver)
            misfits.append(Misfit("driver-too-old", f"{problem}; this machine has {host.driver}.", fix))
        if not verdict.covered and not awaits_driver:
            misfits.append(Misfit("gpu-architecture", no_code(build, verdict.code)))
        return misfits

    def _no_gpu(self) -> Misfit:
        if self.host.os == "macos":
            return Misfit("no-gpu", "It needs an NVIDIA GPU, and macOS has no current CUDA.")
        if self.host.problems:
            # The problem's own message ends with its fix.
            told = " ".join(problem.message for problem in self.host.problems)
            return Misfit("no-gpu", f"It needs a GPU, and none can be used. {told}", "")
        lacks = "shows none" if self.host.driver else "has no NVIDIA driver"
        fix = "Run where there is one." if self.host.driver else "If it has such a GPU, install the driver."
        return Misfit("no-gpu", f"It needs an NVIDIA GPU; this machine {lacks}.", fix)

    def driver_fix(self, build: Build, to_compile_ptx: bool) -> str | None:
        """An upgrade, if one exists that still drives a GPU here that the build has code for."""
        wanted = fit.oldest_driver(build, self.host, to_compile_ptx)
        upgraded = self._upgraded(wanted, build.cuda if to_compile_ptx or not wanted else None)
        host = replace(self.host, driver=upgraded)
        gpus = [gpu for gpu in host.gpus if fit.code_for(build, gpu, host).runs]
        last = [branch for gpu in gpus if (branch := drivers.last_branch(gpu._capability))]
        if not gpus or (len(last) == len(gpus) and older(newest(*last), wanted)):
            return None
        target = f"{wanted} or newer" if wanted else f"one for CUDA {build.cuda}"
        limit = f" (but not past the {min(last)} series, the last for this GPU)" if last else ""
        return f"Upgrade the NVIDIA driver to {target}{limit}."

    def _upgraded(self, version: str | None, cuda: str | None) -> Driver:
        return Driver(version, newest(cuda, drivers.toolkit_of(version, self.host.os) if version else None))

    def _missing(self, verdict: Verdict) -> Misfit:
        build = verdict.build
        misfit = missing_libraries(build, verdict.supply, self.host)
        if any(each.code == "driver-too-old" for each in verdict.misfits):
            supplier = self._supplier_with(self._upgraded(fit.oldest_driver(build, self.host), None))
            if not supplier.supply(build.needs, build.cuda, verdict.covered, False).unmet:
                problem = "The CUDA libraries that flavorman would fetch for it need that newer driver too."
                return Misfit(misfit.code, problem, "")
        return misfit


def no_code(build: Build, code: dict[Gpu, Code]) -> str:
    left_out = [gpu for gpu, each in code.items() if not each.runs]
    have = words.join(dict.fromkeys(gpu.sm for gpu in left_out))
    text = f"It has code for {fit.listed_code(build)}, none of which runs on this machine's {have}"
    if Code.PTX_TOO_OLD in code.values():
        text += " (PTX from CUDA 10 stalls or gives wrong results there)"
    return text + "."
