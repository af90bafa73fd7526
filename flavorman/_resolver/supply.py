"""Decides where each library that a build needs will come from: the host, or a runtime."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from flavorman import _system_libraries, _text
from flavorman._cuda import libraries as cuda_libraries
from flavorman._host.model import Gpu, Host, HostLibrary
from flavorman._manifest.model import Need, Runtime
from flavorman._numbers import major, older
from flavorman._resolver import fit


@dataclass
class Supply:
    sources: dict[str, HostLibrary | Runtime] = field(default_factory=dict)  # by soname, dependencies first
    unmet: dict[Need, str] = field(default_factory=dict)  # with why the copies that exist will not do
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

    def supply(
        self, needs: tuple[Need, ...], cuda: str | None, gpus: Sequence[Gpu], may_waive: bool
    ) -> Supply:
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

    def _meet(
        self, needs: Iterable[Need], demand: _Demand, supply: Supply, pending: tuple[Runtime, ...]
    ) -> None:
        for need in needs:
            soname = need.soname
            if cuda_libraries.is_driver(soname) or any(soname in runtime.sonames for runtime in pending):
                continue
            if not cuda_libraries.is_cuda_family(soname) and soname not in self._host.missing_libraries:
                continue
            if soname in supply.sources:
                if not need.accepts(supply.sources[soname].version):
                    supply.unmet[need] = f"another need calls for version {supply.sources[soname].version}"
                continue
            refusals: list[str] = []
            for waive in (False, True) if demand.may_waive else (False,):
                if self._take_a_copy(need, demand, supply, pending, waive, refusals):
                    break
            else:
                supply.unmet[need] = "; ".join(list(dict.fromkeys(refusals))[:3])

    def _take_a_copy(
        self,
        need: Need,
        demand: _Demand,
        supply: Supply,
        pending: tuple[Runtime, ...],
        waive: bool,
        refusals: list[str],
    ) -> bool:
        is_toolkit = cuda_libraries.is_toolkit(need.soname)
        # One artifact gives all its libraries, so one that is already taken comes before any other.
        taken = [runtime for runtime in supply.runtimes if need.soname in runtime.sonames]
        copies: list[HostLibrary | Runtime] = [*taken] or [*self._copies[need.soname]]
        if not taken and not (is_toolkit and demand.installation is not None):
            copies += self._runtimes[need.soname]
        for copy in copies:
            name = copy.file if isinstance(copy, Runtime) else copy.path or f"the host's {copy.soname}"
            waivable = self._waivable_misfit(copy, demand)
            refusal = self._refusal(copy, need, demand) or (
                waivable.problem if waivable and not waive else None
            )
            if not refusal and isinstance(copy, Runtime):
                trial = Supply(dict(supply.sources), {}, list(supply.waived))
                self._meet(copy.needs, demand, trial, (*pending, copy))
                if trial.unmet:
                    refusal = f"needs {_text.join(trial.unmet)}"
                    fixes = filter(None, (_system_libraries.how_to_get(each.soname) for each in trial.unmet))
                    refusal += "".join(f" ({fix})" for fix in fixes)
                else:
                    supply.sources, supply.waived = trial.sources, trial.waived
            if refusal:
                refusals.append(f"{name} {refusal}")
                continue
            supply.sources[need.soname] = copy
            if waivable:
                supply.waived.append(waivable._replace(problem=f"{name} {waivable.problem}."))
            return True
        return False

    def _refusal(self, copy: HostLibrary | Runtime, need: Need, demand: _Demand) -> str | None:
        if copy.cuda and demand.cuda and major(copy.cuda) != major(demand.cuda):
            return f"is for CUDA {major(copy.cuda)}"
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

    def _waivable_misfit(self, copy: HostLibrary | Runtime, demand: _Demand) -> fit.Misfit | None:
        if demand.gpus and isinstance(copy, Runtime) and (wanted := fit.driver_misfit(copy, self._host)):
            return fit.Misfit("driver-too-old", f"needs {wanted}")
        left_out = {gpu.sm: None for gpu in demand.gpus if not fit.code_for(copy, gpu, self._host).runs}
        return fit.Misfit("gpu-architecture", f"has no code for {_text.join(left_out)}") if left_out else None
