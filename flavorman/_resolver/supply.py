"""Decides where each library that a build needs will come from: the host, or a runtime."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from flavorman._accelerators.cuda import libraries as cuda_libraries
from flavorman._base import words
from flavorman._base.versions import major, older
from flavorman._model.host import Gpu, Host, HostLibrary
from flavorman._model.manifest import Need, Runtime
from flavorman._resolver import fit

Copy = HostLibrary | Runtime


class Refusal(NamedTuple):
    copy: Copy
    why: str
    lacks_code: bool = False
    unmet: tuple[Need, ...] = ()  # a runtime's own needs


def name_of(copy: Copy) -> str:
    if isinstance(copy, Runtime):
        return words.short_file_name(copy.file)
    return copy.path or f"the host's {copy.soname}"


@dataclass
class Supply:
    sources: dict[str, Copy] = field(default_factory=dict)  # by soname, dependencies first
    unmet: dict[Need, list[Refusal]] = field(default_factory=dict)  # with why the copies that exist will not do
    waived: list[fit.Misfit] = field(default_factory=list)

    @property
    def runtimes(self) -> list[Runtime]:
        return list(dict.fromkeys(source for source in self.sources.values() if isinstance(source, Runtime)))

    @property
    def host_copies(self) -> list[HostLibrary]:
        return [source for source in self.sources.values() if isinstance(source, HostLibrary)]


@dataclass(frozen=True)
class _Demand:
    cuda: str | None
    gpus: tuple[Gpu, ...]
    may_waive: bool
    installation: str | None = None  # where toolkit libraries come from; None for runtimes


class Supplier:
    def __init__(self, host: Host, runtimes: Iterable[Runtime]) -> None:
        self._host = host
        self._runtimes: dict[str, list[Runtime]] = defaultdict(list)
        self._copies: dict[str, list[HostLibrary]] = defaultdict(list)
        self._known: dict[tuple[tuple[Need, ...], _Demand], Supply] = {}
        for runtime in runtimes:
            if fit.is_for_this_kind_of_machine(runtime, host):
                for soname in runtime.sonames:
                    self._runtimes[soname].append(runtime)
        for copy in host.libraries:
            self._copies[copy.soname].append(copy)
        toolkit = (copy for copy in host.libraries if cuda_libraries.is_toolkit(copy.soname))
        self._installations = list(dict.fromkeys(cuda_libraries.installation(copy.path) for copy in toolkit))

    def supply(self, needs: tuple[Need, ...], cuda: str | None, gpus: Sequence[Gpu], may_waive: bool) -> Supply:
        key = needs, _Demand(cuda, tuple(gpus), may_waive)
        if key not in self._known:
            self._known[key] = self._best_supply(*key)
        return self._known[key]

    def _best_supply(self, needs: tuple[Need, ...], demand: _Demand) -> Supply:
        attempts = []
        for may_waive in (False, True) if demand.may_waive else (False,):
            for installation in (*self._installations, None):
                supply = Supply()
                self._meet(needs, _Demand(demand.cuda, demand.gpus, may_waive, installation), supply, ())
                if not supply.unmet:
                    return supply
                attempts.append(supply)
        # What is left to fetch by hand is told for the source that came nearest, runtimes on a tie.
        return min(reversed(attempts), key=lambda supply: len(supply.unmet))

    def _meet(self, needs: Iterable[Need], demand: _Demand, supply: Supply, pending: tuple[Copy, ...]) -> None:
        for need in needs:
            soname = need.soname
            if cuda_libraries.is_driver(soname) or any(
                soname in each.sonames for each in pending if isinstance(each, Runtime)
            ):
                continue
            if not cuda_libraries.is_cuda_family(soname) and soname not in self._host.missing_libraries:
                continue
            if taken := supply.sources.get(soname):
                if not need.accepts(taken.version):
                    supply.unmet[need] = [Refusal(taken, f"is version {taken.version}")]
                continue
            for waive in (False, True) if demand.may_waive else (False,):
                refusals = self._take_a_copy(need, demand, supply, pending, waive)
                if refusals is None:
                    break
            else:
                supply.unmet[need] = refusals or []

    def _take_a_copy(
        self, need: Need, demand: _Demand, supply: Supply, pending: tuple[Copy, ...], waive: bool
    ) -> list[Refusal] | None:
        """None once a copy is taken; otherwise, why each would not do."""
        refusals = []
        for copy in self._candidates(need.soname, demand, supply):
            waivable = self._waivable_misfit(copy, demand)
            trial = Supply(dict(supply.sources), {}, list(supply.waived))
            if why := self._refusal(copy, need, demand):
                refusals.append(Refusal(copy, why))
            elif waivable and not waive:
                refusals.append(Refusal(copy, waivable.problem, lacks_code=waivable.code == "gpu-architecture"))
            else:
                self._meet(copy.needs if isinstance(copy, Runtime) else (), demand, trial, (*pending, copy))
                if not trial.unmet:
                    supply.sources, supply.waived = trial.sources | {need.soname: copy}, trial.waived
                    if waivable:
                        supply.waived.append(waivable._replace(problem=f"{name_of(copy)} {waivable.problem}."))
                    return None
                refusals.append(Refusal(copy, f"needs {words.join(trial.unmet)}", unmet=tuple(trial.unmet)))
        return refusals

    def _candidates(self, soname: str, demand: _Demand, supply: Supply) -> list[Copy]:
        # cuDNN's parts must come from one place, so a source that is already taken comes before any other.
        if taken := [runtime for runtime in supply.runtimes if soname in runtime.sonames]:
            return [*taken]
        copies = self._copies[soname]
        if cuda_libraries.stem(soname).startswith("cudnn_"):
            fronts = [c for c in supply.host_copies if cuda_libraries.stem(c.soname) == "cudnn"]
            places = {cuda_libraries.installation(front.path) for front in fronts}
            copies = sorted(copies, key=lambda copy: cuda_libraries.installation(copy.path) not in places)
        if cuda_libraries.is_toolkit(soname) and demand.installation is not None:
            return [*copies]
        return [*copies, *(r for r in self._runtimes[soname] if not _is_for_another_cuda(r, demand))]

    def _refusal(self, copy: Copy, need: Need, demand: _Demand) -> str | None:
        if _is_for_another_cuda(copy, demand):
            return f"is for CUDA {copy.cuda}"
        if not need.accepts(copy.version):
            return f"is version {copy.version}"
        if isinstance(copy, Runtime):
            misfits = fit.platform_misfits(copy, self._host)
            return misfits[0].problem.removeprefix("It ").rstrip(".") if misfits else None
        if cuda_libraries.is_toolkit(copy.soname):
            if older(copy.cuda, demand.cuda):
                return f"is from CUDA {copy.cuda}, older than the build's {demand.cuda}"
            if cuda_libraries.installation(copy.path) != demand.installation:
                return "is from a toolkit that lacks other libraries, and toolkits cannot be mixed"
        return None

    def _waivable_misfit(self, copy: Copy, demand: _Demand) -> fit.Misfit | None:
        if demand.gpus and isinstance(copy, Runtime) and (wanted := fit.driver_misfit(copy, self._host)):
            return fit.Misfit("driver-too-old", f"needs {wanted}")
        left_out = {gpu.sm: None for gpu in demand.gpus if not fit.code_for(copy, gpu, self._host).runs}
        return fit.Misfit("gpu-architecture", f"has no code for {words.join(left_out)}") if left_out else None


def _is_for_another_cuda(copy: Copy, demand: _Demand) -> bool:
    return bool(copy.cuda and demand.cuda and major(copy.cuda) != major(demand.cuda))
