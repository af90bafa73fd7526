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
from flavorman._ground.fit.platform_rules import (
    is_for_this_platform,
    platform_incompatibilities,
    stack_incompatibilities,
)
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
    unmet: tuple[Need, ...] = ()  # a runtime's own needs that cannot be met
    is_loaded: bool = False


@dataclass
class Supply:
    """Where each needed library comes from, and why the unmet needs cannot be met."""

    providers: dict[str, Copy] = field(default_factory=dict)  # by soname, dependencies first
    unmet: dict[Need, list[Refusal]] = field(default_factory=dict)
    waived: list[Incompatibility] = field(default_factory=list)
    loaded: set[str] = field(default_factory=set)  # the sonames whose providers the process already has
    # The loaded providers that would be refused if they could be replaced.
    outdated: list[Refusal] = field(default_factory=list)

    @property
    def runtimes(self) -> list[Runtime]:
        return list(dict.fromkeys(copy for copy in self.providers.values() if isinstance(copy, Runtime)))

    @property
    def host_copies(self) -> list[HostLibrary]:
        return [copy for copy in self.providers.values() if isinstance(copy, HostLibrary)]

    @property
    def loaded_refusals(self) -> list[Refusal]:
        """Each way in which a library that the process has loaded conflicts with this build."""
        return self.outdated + [refusal for each in self.unmet.values() for refusal in each if refusal.is_loaded]

    def fork(self) -> "Supply":
        """Returns a copy with no unmet needs, on which a provider can be tried."""
        return Supply(dict(self.providers), {}, list(self.waived), set(self.loaded), list(self.outdated))


class _Demand(NamedTuple):
    """The conditions that every copy in one supply must meet."""

    code: GpuCode | None  # the build's code, without its targets
    devices: tuple[Device, ...]
    may_waive: bool
    installation: str | None = None  # where a toolkit's libraries come from; None for runtimes


def name_of(copy: Copy) -> str:
    """Returns a copy's name for a message."""
    if isinstance(copy, Runtime):
        return words.short_file_name(copy.file)
    return copy.path or f"the host's {copy.soname}"


def code_of(copy: Copy, accelerator_code: GpuCode) -> GpuCode | None:
    """Returns a copy's GPU code for the same accelerator as `accelerator_code`."""
    accelerator = registry.accelerator_of(accelerator_code)
    if isinstance(copy, Runtime):
        return copy.requirements.code_for(accelerator.name)
    return accelerator.rules.code_of(copy) if accelerator.libraries.kind_of(copy.soname) else None


class Supplier:
    """Chooses a provider for each needed library, among the copies that are loaded, installed or in runtimes."""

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
        """Returns a runtime with a new enough libstdc++, if the machine's is too old and none is loaded yet."""
        if not older(self._host.glibcxx, glibcxx) or self._loaded_copy(CPP_LIBRARY):
            return None
        for runtime in self._runtimes[CPP_LIBRARY]:
            offered = glibcxx_of_release(runtime.version)
            suits = not platform_incompatibilities(runtime.requirements._replace(glibcxx=None), self._host)
            if offered and not older(offered, glibcxx) and suits:
                return runtime
        return None

    def _best_supply(self, needs: tuple[Need, ...], demand: _Demand) -> Supply:
        """Tries each toolkit installation, and the runtimes, until one of them meets all the needs."""
        # A toolkit that the process has begun to use comes first.
        loaded = [self._loaded_copy(need.soname) for need in needs if registry.kind_of(need.soname) == "toolkit"]
        others = [None, *self._installations] if self._machine.prefers_runtimes else [*self._installations, None]
        installations = dict.fromkeys([*map(_installation_of, filter(None, loaded)), *others])
        attempts = {}
        waiver_options = (False, True) if demand.may_waive else (False,)
        for may_waive in waiver_options:
            for installation in installations:
                supply = Supply()
                self._meet(needs, demand._replace(may_waive=may_waive, installation=installation), supply, ())
                if not supply.unmet:
                    return supply
                attempts[installation] = supply
        # The unmet needs are reported for the attempt that came nearest. The runtimes win a tie.
        return min([attempts[None], *attempts.values()], key=lambda supply: len(supply.unmet))

    def _meet(self, needs: Iterable[Need], demand: _Demand, supply: Supply, pending: tuple[Runtime, ...]) -> None:
        """Adds a provider or refusals to `supply` for each need. `pending` holds the runtimes whose needs these are."""
        for need in sorted(needs, key=self._is_available_separately):
            soname, kind = need.soname, registry.kind_of(need.soname)
            if kind == "driver" or any(soname in runtime.sonames for runtime in pending):
                continue
            if taken := supply.providers.get(soname):
                if not need.accepts(taken.version):
                    supply.unmet[need] = [Refusal(taken, f"is version {taken.version}")]
                continue
            # The host lists all of the accelerators' libraries. Any other library may exist without having been looked
            # for.
            needs_a_known_copy = kind or self._loaded_copy(soname) or self._is_for_conda_on_macos(soname)
            is_there = False if needs_a_known_copy else self._machine.has_system_library(soname)
            is_of_the_system = soname in COMMON[self._host.os] or soname in OF_CONDA_PROGRAMS
            if is_there and (is_of_the_system or not self._machine.prefers_runtimes):
                continue
            refusals = self._take_a_copy(need, demand, supply, pending, waive=False)
            if refusals is not None and demand.may_waive:
                refusals = self._take_a_copy(need, demand, supply, pending, waive=True)
            if refusals is not None and is_there is False:
                supply.unmet[need] = refusals

    def _is_for_conda_on_macos(self, soname: str) -> bool:
        """Returns whether this is macOS, and one of conda's runtimes provides the library.

        conda's libraries ask for @rpath/NAME, which matches neither Apple's copy nor Homebrew's.
        """
        return self._host.os == "macos" and any(runtime.channel for runtime in self._runtimes[soname])

    def _is_available_separately(self, need: Need) -> bool:
        """Returns False for a library that runtimes offer only as part of a whole toolkit.

        Such a library is met first, so that the other libraries are taken from the same toolkit.
        """
        runtimes = self._runtimes[need.soname]
        return not (runtimes and registry.kind_of(need.soname) == "toolkit" and all(each.channel for each in runtimes))

    def _take_a_copy(
        self, need: Need, demand: _Demand, supply: Supply, pending: tuple[Runtime, ...], waive: bool
    ) -> list[Refusal] | None:
        """Adds the first suitable copy to `supply`, and returns None. If none is suitable, returns why each is not."""
        loaded = self._loaded_copy(need.soname)
        refusals = []
        for copy in [loaded] if loaded else self._candidates(need.soname, demand, supply):
            waivable = self._waivable_incompatibility(copy, demand)
            if why := self._why_unsuited(copy, need, demand, is_loaded=bool(loaded)):
                refusals.append(Refusal(copy, why, is_loaded=bool(loaded)))
                continue
            if waivable and not waive:
                lacks_code = waivable.code == "gpu-architecture"
                refusals.append(Refusal(copy, waivable.problem, lacks_code, is_loaded=bool(loaded)))
                continue
            trial_supply = supply.fork()
            if isinstance(copy, Runtime):
                self._meet(copy.requirements.needs, demand, trial_supply, (*pending, copy))
            if trial_supply.unmet:
                refusals.append(
                    Refusal(copy, f"needs {words.join(trial_supply.unmet)}", unmet=tuple(trial_supply.unmet))
                )
                refusals += [
                    refusal for refusal in trial_supply.loaded_refusals if refusal not in trial_supply.outdated
                ]
                continue

            supply.providers = trial_supply.providers | {need.soname: copy}
            supply.waived, supply.loaded, supply.outdated = (
                trial_supply.waived,
                trial_supply.loaded,
                trial_supply.outdated,
            )
            if waivable:
                supply.waived.append(waivable._replace(problem=f"{name_of(copy)} {waivable.problem}."))
            if loaded:
                supply.loaded.add(need.soname)
                if why := self._why_outdated(copy, demand):
                    supply.outdated.append(Refusal(copy, why, is_loaded=True))
            return None
        return refusals

    def _candidates(self, soname: str, demand: _Demand, supply: Supply) -> list[Copy]:
        """Lists the copies that might provide a library, in order of preference."""
        # A library's parts must come from one place, so a provider that is already taken comes before any other.
        if taken := [runtime for runtime in supply.runtimes if soname in runtime.sonames]:
            return [*taken]
        copies, kind = self._copies[soname], registry.kind_of(soname)
        if kind == "part":
            openers = [copy for copy in supply.host_copies if _opens_later(copy, soname)]
            places = set(map(_installation_of, openers))
            copies = sorted(copies, key=lambda copy: _installation_of(copy) not in places)
        if kind == "toolkit" and demand.installation is not None:
            return [*copies]
        runtimes = [runtime for runtime in self._runtimes[soname] if not _why_other_toolkit(runtime, demand)]
        return [*runtimes, *copies] if self._machine.prefers_runtimes else [*copies, *runtimes]

    def _why_unsuited(self, copy: Copy, need: Need, demand: _Demand, is_loaded: bool) -> str | None:
        """Returns a clause that says why a copy cannot be used, for the reasons that a user cannot waive."""
        if why := _why_other_toolkit(copy, demand):
            return why
        if not need.accepts(copy.version):
            return f"is version {copy.version}"
        # A loaded copy cannot be replaced, whatever else is wrong, and the trial will show whether it works.
        if is_loaded:
            return None
        if isinstance(copy, Runtime) and self._machine.download_limit and not self._machine.download_limit.has(copy):
            return self._machine.download_limit.why_not
        if isinstance(copy, Runtime):
            incompatibilities = platform_incompatibilities(copy.requirements, self._host)
            incompatibilities += stack_incompatibilities(copy.requirements, self._machine)
            if incompatibilities:
                return incompatibilities[0].problem.removeprefix("It ").rstrip(".")
            return self._why_outdated(copy, demand)
        if why := self._why_outdated(copy, demand):
            return why
        if registry.kind_of(copy.soname) == "toolkit" and _installation_of(copy) != demand.installation:
            return "is from a toolkit that lacks other libraries, and toolkits cannot be mixed"
        return None

    def _why_outdated(self, copy: Copy, demand: _Demand) -> str | None:
        """Returns a clause if the copy comes from an older toolkit than the build's."""
        if isinstance(copy, HostLibrary):
            soname = copy.soname
        elif copy.channel:
            soname = copy.sonames[0]
        else:  # among runtimes, only conda's whole toolkits are older than some builds that share their sonames
            soname = ""
        if not demand.code or registry.kind_of(soname) != "toolkit":
            return None
        copy_code = code_of(copy, demand.code)
        if not copy_code or not older(copy_code.toolkit, demand.code.toolkit):
            return None
        title = registry.accelerator_of(copy_code).title
        return f"is from {title} {copy_code.toolkit}, older than the build's {demand.code.toolkit}"

    def _waivable_incompatibility(self, copy: Copy, demand: _Demand) -> Incompatibility | None:
        copy_code = code_of(copy, demand.code) if demand.code else None
        if not copy_code or not demand.devices:
            return None
        rules = registry.accelerator_of(copy_code).rules
        if isinstance(copy, Runtime) and (wanted := rules.driver_wanted(copy_code, self._host)):
            return Incompatibility("driver-too-old", f"needs {wanted}")
        left_out = [target_of(each) for each in demand.devices if not rules.coverage(copy_code, each, self._host).runs]
        if not left_out:
            return None
        return Incompatibility("gpu-architecture", f"has no code for {words.join(dict.fromkeys(left_out))}")


def _installation_of(copy: Copy) -> str | None:
    return registry.installation(copy.soname, copy.path) if isinstance(copy, HostLibrary) else None


def _opens_later(opener: HostLibrary, soname: str) -> bool:
    owner = registry.owner_of(opener.soname)
    return bool(owner and owner.libraries.is_opened_later_by(opener.soname, soname))


def _why_other_toolkit(copy: Copy, demand: _Demand) -> str | None:
    """Returns a clause if the copy is for a toolkit that cannot share a process with the build's."""
    if not demand.code:
        return None
    copy_code = code_of(copy, demand.code)
    if not copy_code or not copy_code.toolkit or not demand.code.toolkit:
        return None
    accelerator = registry.accelerator_of(copy_code)
    if accelerator.rules.can_share_a_process(copy_code.toolkit, demand.code.toolkit):
        return None
    return f"is for {accelerator.title} {copy_code.toolkit}"
