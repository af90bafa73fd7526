"""Checks a set of requirements against a machine. It needs no manifest, so all native code is checked alike."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import NamedTuple

from flavorman._ground.accelerators import cards, registry
from flavorman._ground.base.codes import ReasonCode
from flavorman._ground.base.system_libraries import CPP_LIBRARY
from flavorman._ground.fit.missing import missing_libraries
from flavorman._ground.fit.platform_rules import (
    is_for_this_platform,
    platform_incompatibilities,
    processor_incompatibilities,
    stack_incompatibilities,
)
from flavorman._ground.fit.supply import Supplier, Supply
from flavorman._ground.model.fit import Coverage, Incompatibility, cannot_start
from flavorman._ground.model.host import Device, Driver
from flavorman._ground.model.machine import Machine
from flavorman._ground.model.manifest import Runtime
from flavorman._ground.model.requirements import GpuCode, Need, Requirements

CPU = "cpu"

# The incompatibilities that a user may overrule, by forcing a flavor or naming a library.
GPU_INCOMPATIBILITIES: frozenset[ReasonCode] = frozenset({"no-gpu", "driver-too-old", "gpu-architecture"})


@dataclass(frozen=True)
class Compatibility:
    """The result of checking requirements against a machine, for the CPU or for one accelerator."""

    requirements: Requirements
    gpu_code: GpuCode | None  # the code for the accelerator that would be used; None on the CPU
    coverage: dict[Device, Coverage]
    supply: Supply
    incompatibilities: list[Incompatibility]
    waived: list[Incompatibility]  # the incompatibilities that the user has overruled
    others: "tuple[Compatibility, ...]" = field(default=(), kw_only=True)  # for the accelerators that were not chosen
    # The devices that the engine failed to start, with its reasons.
    refused: Mapping[Device, str] = field(default_factory=dict, kw_only=True)
    uses_only_chosen_devices: bool = field(
        default=False, kw_only=True
    )  # it runs only on cards that the user has chosen

    @property
    def covered(self) -> list[Device]:
        """The devices that the code runs on."""
        return [device for device, coverage in self.coverage.items() if coverage.runs]

    @property
    def devices(self) -> list[int]:
        """The indexes of the devices that would be used.

        If an incompatibility is waived, uncovered devices count too.
        """
        return [device.index for device in (self.coverage if self.waived else self.covered)]

    @property
    def accelerator(self) -> str:
        return self.gpu_code.accelerator if self.gpu_code and self.devices else CPU

    @property
    def gpus(self) -> list[int]:
        """The ordinals of the NVIDIA GPUs that would be used."""
        return self.devices if self.accelerator == "cuda" else []

    @property
    def tier(self) -> int:
        return registry.accelerator_of(self.gpu_code).tier if self.gpu_code and self.covered else 0

    @property
    def can_be_fixed(self) -> bool:
        return all(incompatibility.fixes is not None for incompatibility in self.incompatibilities)


class AcceleratorOptions(NamedTuple):
    """The ways in which some code may run: through each of its accelerators, and perhaps on the CPU."""

    codes: list[GpuCode | None]  # None is the CPU
    is_forced: bool = False
    refused: Mapping[Device, str] = MappingProxyType({})  # the devices that the code has failed to start


def accelerator_options(requirements: Requirements) -> AcceleratorOptions:
    codes: list[GpuCode | None] = list(requirements.gpu_code)
    if requirements.runs_on_cpu or not requirements.gpu_code:
        codes.append(None)
    return AcceleratorOptions(codes)


class CompatibilityChecker:
    """Checks requirements against one machine, where these runtimes may supply the libraries that it lacks."""

    def __init__(self, machine: Machine, runtimes: Sequence[Runtime] = ()) -> None:
        self.machine, self.runtimes = machine, runtimes
        self._supplier = Supplier(machine, runtimes)
        self._suppliers_after_upgrade: dict[Driver | None, Supplier] = {}

    def check(
        self, requirements: Requirements, waive: Collection[ReasonCode] = (), ways: AcceleratorOptions | None = None
    ) -> Compatibility:
        """Checks each way in which the code can run, and returns the best compatible one, or else the nearest."""
        ways = ways or accelerator_options(requirements)
        results = [self._check_through(code, requirements, waive, ways) for code in ways.codes]
        best = max(results, key=_rank)
        return replace(best, others=tuple(each for each in results if each is not best and each.gpu_code))

    def _check_through(
        self, code: GpuCode | None, requirements: Requirements, waive: Collection[ReasonCode], ways: AcceleratorOptions
    ) -> Compatibility:
        host = self.machine.host
        cpp_runtime = self._supplier.cpp_runtime(requirements.glibcxx)
        incompatibilities = platform_incompatibilities(
            requirements._replace(glibcxx=None) if cpp_runtime else requirements, host
        )
        incompatibilities += stack_incompatibilities(requirements, self.machine) + processor_incompatibilities(
            requirements, host
        )
        coverage, refused, chosen = {}, {}, self.machine.chosen
        if code:
            rules = registry.accelerator_of(code).rules
            usable = [device for device in rules.devices(host) if device in chosen]
            usable = usable or cards.worth_using(
                rules.devices(host), host, self.machine.allows_integrated, ways.is_forced
            )
            refused = {device: ways.refused[device] for device in usable if device in ways.refused}
            coverage = {device: rules.coverage(code, device, host) for device in usable if device not in refused}
            if refused and not any(each.runs for each in coverage.values()):
                incompatibilities.append(Incompatibility("no-gpu", cannot_start(refused), ()))
            else:
                incompatibilities += rules.incompatibilities(code, coverage, host)

        covered = [device for device, each in coverage.items() if each.runs]
        supply = Supply()
        if is_for_this_platform(requirements, host):
            devices = list(coverage) if waive and not covered else covered
            supply = self._supplier.supply(needs_of(requirements, code), code, devices, bool(waive))
        if cpp_runtime:  # listed first, so that everything else that links to libstdc++ gets this copy
            supply = replace(supply, providers={CPP_LIBRARY: cpp_runtime, **supply.providers})
        if supply.unmet:
            needs_driver = any(incompatibility.code == "driver-too-old" for incompatibility in incompatibilities)
            if code and needs_driver and self._upgrade_would_supply(requirements, code, covered):
                title = registry.accelerator_of(code).title
                problem = f"The {title} libraries that flavorman would fetch for it need that newer driver too."
                incompatibilities.append(Incompatibility("missing-library", problem, ()))
            else:
                incompatibilities.append(missing_libraries(requirements, supply, host))
        return Compatibility(
            requirements,
            code,
            coverage,
            supply,
            incompatibilities=[each for each in incompatibilities if each.code not in waive],
            waived=[each for each in incompatibilities if each.code in waive] + supply.waived,
            refused=refused,
            uses_only_chosen_devices=bool(covered) and all(cards.is_among(device, chosen, host) for device in covered),
        )

    def _upgrade_would_supply(self, requirements: Requirements, code: GpuCode, devices: list[Device]) -> bool:
        """Returns whether every needed library could be supplied once the driver was upgraded."""
        host = registry.accelerator_of(code).rules.with_driver_for(code, self.machine.host)
        if host.driver not in self._suppliers_after_upgrade:
            self._suppliers_after_upgrade[host.driver] = Supplier(self.machine._replace(host=host), self.runtimes)
        return not self._suppliers_after_upgrade[host.driver].supply(requirements.needs, code, devices, False).unmet


class _Rank(NamedTuple):
    """How good one way to run is. Ranks are compared field by field, and the greater wins."""

    is_compatible: bool
    needs_no_waiver: bool
    uses_only_chosen_devices: bool
    tier: int
    devices_covered: int
    has_a_device: bool  # among incompatible ways, one for which the machine has a device is the one to report


def _rank(compatibility: Compatibility) -> _Rank:
    return _Rank(
        is_compatible=not compatibility.incompatibilities,
        needs_no_waiver=not compatibility.waived,
        uses_only_chosen_devices=compatibility.uses_only_chosen_devices,
        tier=compatibility.tier,
        devices_covered=len(compatibility.covered),
        has_a_device=bool(compatibility.coverage or compatibility.refused),
    )


def needs_of(requirements: Requirements, code: GpuCode | None) -> tuple[Need, ...]:
    """Returns the libraries that are needed to run through `code`'s accelerator.

    The libraries of other accelerators are left out, unless the build is known to link to them.
    """
    unused = {each.accelerator for each in requirements.gpu_code if each != code}
    owners = {need: registry.owner_of(need.soname) for need in requirements.needs}
    return tuple(need for need, owner in owners.items() if need.is_linked or not owner or owner.name not in unused)
