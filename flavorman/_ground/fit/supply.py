"""Decides where each library that a build needs will come from: the process, the host, or a runtime."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from flavorman._ground.accelerators import registry
from flavorman._ground.base import words
from flavorman._ground.base.cpp_library import glibcxx_of_release
from flavorman._ground.base.system_libraries import COMMON, CPP_LIBRARY, OF_CONDA_PROGRAMS
from flavorman._ground.base.versions import older
from flavorman._ground.fit.platform_rules import is_for_this_platform, platform_misfits, stack_misfits
from flavorman._ground.model.fit import Incompatibility
from flavorman._ground.model.host import Device, HostLibrary, target_of
from flavorman._ground.model.machine import Copy, Machine
from flavorman._ground.model.manifest import Runtime
from flavorman._ground.model.requirements import GpuCode, Need


class Refusal(NamedTuple):
    """Why one copy does not meet a need."""

    copy: Copy
    why: str  # a clause whose subject is the copy
    lacks_code: bool = False
    unmet: tuple[Need, ...] = ()  # a runtime's own needs
    is_loaded: bool = False


@dataclass
class Supply:
    providers: dict[str, Copy] = field(default_factory=dict)  # by soname, dependencies first
    unmet: dict[Need, list[Refusal]] = field(default_factory=dict)
    waived: list[Incompatibility] = field(default_factory=list)
    loaded: set[str] = field(default_factory=set)  # the sonames whose providers the process already has
    outdated: list[Refusal] = field(default_factory=list)  # those of them that would be refused, if they could be

    @property
    def runtimes(self) -> list[Runtime]:
        return list(dict.fromkeys(copy for copy in self.providers.values() if isinstance(copy, Runtime)))

    @property
    def host_copies(self) -> list[HostLibrary]:
        return [copy for copy in self.providers.values() if isinstance(copy, HostLibrary)]

    @property
    def loaded_refusals(self) -> list[Refusal]:
        """Each way in which what the process has loaded stands against this build."""
        return self.outdated + [refusal for each in self.unmet.values() for refusal in each if refusal.is_loaded]

    def fork(self) -> "Supply":
        return Supply(dict(self.providers), {}, list(self.waived), set(self.loaded), list(self.outdated))


class _Demand(NamedTuple):
    code: GpuCode | None  # the build's, less its targets
    devices: tuple[Device, ...]
    may_waive: bool
    installation: str | None = None  # where a toolkit's libraries come from; None for runtimes


def name_of(copy: Copy) -> str:
    if isinstance(copy, Runtime):
        return words.short_file_name(copy.file)
    return copy.path or f"the host's {copy.soname}"


def code_of(copy: Copy, accelerator_code: GpuCode) -> GpuCode | None:
    """Returns what a copy has for the accelerator of that code."""
    accelerator = registry.accelerator_of(accelerator_code)
    if isinstance(copy, Runtime):
        return copy.requirements.code_for(accelerator.name)
    return accelerator.rules.code_of(copy) if accelerator.libraries.kind_of(copy.soname) else None


class Supplier:
    def __init__(self, machine: Machine, runtimes: Iterable[Runtime]) -> None:
        self._machine, self._host = machine, machine.host
        self._loaded_copy = cache(machine.loaded_copy)
        self._known: dict[tuple[tuple[Need, ...], _Demand], Supply] = {}
        self._runtimes: dict[str, list[Runtime]] = defaultdict(list)
        for runtime in runtimes:
            if is_for_this_platform(runtime.requirements, machine.host):
                for soname in runtime.sonames:
                    self._runtimes[soname].append(runtime)
        self._copies: dict[str, list[HostLibrary]] = defaultdict(list)
        for copy in machine.copies:
            self._copies[copy.soname].append(copy)
        toolkits = [copy for copy in machine.copies if registry.kind_of(copy.soname) == "toolkit"]
        self._installations = list(dict.fromkeys(map(_installation_of, toolkits)))

    def supply(
        self, needs: tuple[Need, ...], code: GpuCode | None, devices: Sequence[Device], may_waive: bool
    ) -> Supply:
        demand = _Demand(code and GpuCode(code.accelerator, code.toolkit), tuple(devices), may_waive)
        if (needs, demand) not in self._known:
            self._known[needs, demand] = self._best_supply(needs, demand)
        return self._known[needs, demand]

    def cpp_runtime(self, glibcxx: str | None) -> Runtime | None:
        """Returns a runtime with a libstdc++ that will do, where the machine's will not and none is loaded yet."""
        if not older(self._host.glibcxx, glibcxx) or self._loaded_copy(CPP_LIBRARY):
            return None
        for runtime in self._runtimes[CPP_LIBRARY]:
            offered = glibcxx_of_release(runtime.version)
            suits = not platform_misfits(runtime.requirements._replace(glibcxx=None), self._host)
            if offered and not older(offered, glibcxx) and suits:
                return runtime
        return None

    def _best_supply(self, needs: tuple[Need, ...], demand: _Demand) -> Supply:
        # A toolkit that the process has begun to use comes first.
        loaded = [self._loaded_copy(need.soname) for need in needs if registry.kind_of(need.soname) == "toolkit"]
        others = [None, *self._installations] if self._machine.prefers_runtimes else [*self._installations, None]
        installations = dict.fromkeys([*map(_installation_of, filter(None, loaded)), *others])
        attempts = {}
        for may_waive in (False, True) if demand.may_waive else (False,):
            for installation in installations:
                supply = Supply()
                self._meet(needs, demand._replace(may_waive=may_waive, installation=installation), supply, ())
                if not supply.unmet:
                    return supply
                attempts[installation] = supply
        # What is left to fetch by hand is told for the place that came nearest, runtimes on a tie.
        return min([attempts[None], *attempts.values()], key=lambda supply: len(supply.unmet))

    def _meet(self, needs: Iterable[Need], demand: _Demand, supply: Supply, pending: tuple[Runtime, ...]) -> None:
        """Adds to `supply`. `pending` holds the runtimes whose own needs these are."""
        for need in sorted(needs, key=self._is_had_apart):
            soname, kind = need.soname, registry.kind_of(need.soname)
            if kind == "driver" or any(soname in runtime.sonames for runtime in pending):
                continue
            if taken := supply.providers.get(soname):
                if not need.accepts(taken.version):
                    supply.unmet[need] = [Refusal(taken, f"is version {taken.version}")]
                continue
            # The accelerators' libraries are all listed; any other may be one that nobody asked about.
            has_no_stand_in = kind or self._loaded_copy(soname) or self._is_for_conda_on_macos(soname)
            is_there = False if has_no_stand_in else self._machine.has_system_library(soname)
            is_of_the_system = soname in COMMON[self._host.os] or soname in OF_CONDA_PROGRAMS
            if is_there and (is_of_the_system or not self._machine.prefers_runtimes):
                continue
            refusals = self._take_a_copy(need, demand, supply, pending, waive=False)
            if refusals is not None and demand.may_waive:
                refusals = self._take_a_copy(need, demand, supply, pending, waive=True)
            if refusals is not None and is_there is False:
                supply.unmet[need] = refusals

    def _is_for_conda_on_macos(self, soname: str) -> bool:
        """conda's libraries ask for @rpath/NAME, which neither Apple's copy nor Homebrew's answers to."""
        return self._host.os == "macos" and any(runtime.channel for runtime in self._runtimes[soname])

    def _is_had_apart(self, need: Need) -> bool:
        """A library that only a whole toolkit has comes first, so that the others are taken from that too."""
        runtimes = self._runtimes[need.soname]
        return not (runtimes and registry.kind_of(need.soname) == "toolkit" and all(each.channel for each in runtimes))

    def _take_a_copy(
        self, need: Need, demand: _Demand, supply: Supply, pending: tuple[Runtime, ...], waive: bool
    ) -> list[Refusal] | None:
        """Returns None once a copy is taken; otherwise, why each would not do."""
        loaded = self._loaded_copy(need.soname)
        refusals = []
        for copy in [loaded] if loaded else self._candidates(need.soname, demand, supply):
            waivable = self._waivable_misfit(copy, demand)
            if why := self._why_unsuited(copy, need, demand, is_loaded=bool(loaded)):
                refusals.append(Refusal(copy, why, is_loaded=bool(loaded)))
                continue
            if waivable and not waive:
                lacks_code = waivable.code == "gpu-architecture"
                refusals.append(Refusal(copy, waivable.problem, lacks_code, is_loaded=bool(loaded)))
                continue
            with_it = supply.fork()
            if isinstance(copy, Runtime):
                self._meet(copy.requirements.needs, demand, with_it, (*pending, copy))
            if with_it.unmet:
                refusals.append(Refusal(copy, f"needs {words.join(with_it.unmet)}", unmet=tuple(with_it.unmet)))
                refusals += [refusal for refusal in with_it.loaded_refusals if refusal not in with_it.outdated]
                continue

            supply.providers = with_it.providers | {need.soname: copy}
            supply.waived, supply.loaded, supply.outdated = with_it.waived, with_it.loaded, with_it.outdated
            if waivable:
                supply.waived.append(waivable._replace(problem=f"{name_of(copy)} {waivable.problem}."))
            if loaded:
                supply.loaded.add(need.soname)
                if why := self._why_outdated(copy, demand):
                    supply.outdated.append(Refusal(copy, why, is_loaded=True))
            return None
        return refusals

    def _candidates(self, soname: str, demand: _Demand, supply: Supply) -> list[Copy]:
        # A library's parts must come from one place, so a provider that is already taken comes before any other.
        if taken := [runtime for runtime in supply.runtimes if soname in runtime.sonames]:
            return [*taken]
        copies, kind = self._copies[soname], registry.kind_of(soname)
        if kind == "part":
            fronts = [copy for copy in supply.host_copies if _opens_later(copy, soname)]
            places = set(map(_installation_of, fronts))
            copies = sorted(copies, key=lambda copy: _installation_of(copy) not in places)
        if kind == "toolkit" and demand.installation is not None:
            return [*copies]
        runtimes = [runtime for runtime in self._runtimes[soname] if not _why_foreign(runtime, demand)]
        return [*runtimes, *copies] if self._machine.prefers_runtimes else [*copies, *runtimes]

    def _why_unsuited(self, copy: Copy, need: Need, demand: _Demand, is_loaded: bool) -> str | None:
        if why := _why_foreign(copy, demand):
            return why
        if not need.accepts(copy.version):
            return f"is version {copy.version}"
        if is_loaded:  # it is there whatever else is wrong with it, and the trial will show whether it works
            return None
        if isinstance(copy, Runtime) and self._machine.reach and not self._machine.reach.has(copy):
            return self._machine.reach.why_not
        if isinstance(copy, Runtime):
            incompatibilities = platform_misfits(copy.requirements, self._host) + stack_misfits(
                copy.requirements, self._machine
            )
            return (
                incompatibilities[0].problem.removeprefix("It ").rstrip(".")
                if incompatibilities
                else self._why_outdated(copy, demand)
            )
        if why := self._why_outdated(copy, demand):
            return why
        if registry.kind_of(copy.soname) == "toolkit" and _installation_of(copy) != demand.installation:
            return "is from a toolkit that lacks other libraries, and toolkits cannot be mixed"
        return None

    def _why_outdated(self, copy: Copy, demand: _Demand) -> str | None:
        # Of runtimes, only conda's whole toolkits are older than some builds that share their sonames.
        soname = copy.soname if isinstance(copy, HostLibrary) else copy.sonames[0] if copy.channel else ""
        if not demand.code or registry.kind_of(soname) != "toolkit":
            return None
        own = code_of(copy, demand.code)
        if not own or not older(own.toolkit, demand.code.toolkit):
            return None
        title = registry.accelerator_of(own).title
        return f"is from {title} {own.toolkit}, older than the build's {demand.code.toolkit}"

    def _waivable_misfit(self, copy: Copy, demand: _Demand) -> Incompatibility | None:
        own = demand.code and code_of(copy, demand.code)
        if not own or not demand.devices:
            return None
        rules = registry.accelerator_of(own).rules
        if isinstance(copy, Runtime) and (wanted := rules.driver_wanted(own, self._host)):
            return Incompatibility("driver-too-old", f"needs {wanted}")
        left_out = [target_of(each) for each in demand.devices if not rules.coverage(own, each, self._host).runs]
        return (
            Incompatibility("gpu-architecture", f"has no code for {words.join(dict.fromkeys(left_out))}")
            if left_out
            else None
        )


def _installation_of(copy: Copy) -> str | None:
    return registry.installation(copy.soname, copy.path) if isinstance(copy, HostLibrary) else None


def _opens_later(front: HostLibrary, soname: str) -> bool:
    owner = registry.owner_of(front.soname)
    return bool(owner and owner.libraries.is_opened_later_by(front.soname, soname))


def _why_foreign(copy: Copy, demand: _Demand) -> str | None:
    """Says so if the copy is for a toolkit that cannot share a process with the build's."""
    own = demand.code and code_of(copy, demand.code)
    if not own or not own.toolkit or not demand.code or not demand.code.toolkit:
        return None
    accelerator = registry.accelerator_of(own)
    if accelerator.rules.can_share_a_process(own.toolkit, demand.code.toolkit):
        return None
    return f"is for {accelerator.title} {own.toolkit}"
