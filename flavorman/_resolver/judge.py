"""Holds a set of requirements against a machine. It needs no manifest, so any native code gets the same verdict."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from flavorman._accelerators import registry
from flavorman._base.codes import ReasonCode
from flavorman._base.system_libraries import CPP_LIBRARY
from flavorman._model.fit import Coverage, Misfit
from flavorman._model.host import Device, Driver
from flavorman._model.machine import Machine
from flavorman._model.manifest import Runtime
from flavorman._model.requirements import GpuCode, Requirements
from flavorman._resolver.missing import missing_libraries
from flavorman._resolver.platform_rules import is_for_this_platform, platform_misfits, processor_misfits, stack_misfits
from flavorman._resolver.supply import Supplier, Supply

# What a user may overrule, by forcing a flavor or naming a library.
GPU_MISFITS: frozenset[ReasonCode] = frozenset({"no-gpu", "driver-too-old", "gpu-architecture"})


@dataclass(frozen=True)
class Verdict:
    requirements: Requirements
    gpu_code: GpuCode | None  # for the accelerator that it would be used through; None on the CPU
    coverage: dict[Device, Coverage]
    supply: Supply
    misfits: list[Misfit]
    waived: list[Misfit]

    @property
    def covered(self) -> list[Device]:
        return [device for device, coverage in self.coverage.items() if coverage.runs]

    @property
    def gpus(self) -> list[int]:
        return [device.index for device in (self.coverage if self.waived else self.covered)]

    @property
    def can_be_fixed(self) -> bool:
        return all(misfit.fixes is not None for misfit in self.misfits)


class Judge:
    def __init__(self, machine: Machine, runtimes: Sequence[Runtime] = ()) -> None:
        self.machine, self.runtimes = machine, runtimes
        self._supplier = Supplier(machine, runtimes)
        self._suppliers_after_upgrade: dict[Driver | None, Supplier] = {}

    def verdict(self, requirements: Requirements, waive: Collection[ReasonCode] = ()) -> Verdict:
        """Code for several accelerators is judged by the first that fits, or else by the first."""
        verdicts = [self._through(code, requirements, waive) for code in requirements.gpu_code or [None]]
        return min(verdicts, key=lambda verdict: (bool(verdict.misfits), bool(verdict.waived)))

    def _through(self, code: GpuCode | None, requirements: Requirements, waive: Collection[ReasonCode]) -> Verdict:
        host = self.machine.host
        cpp_runtime = self._supplier.cpp_runtime(requirements.glibcxx)
        misfits = platform_misfits(replace(requirements, glibcxx=None) if cpp_runtime else requirements, host)
        misfits += stack_misfits(requirements, self.machine) + processor_misfits(requirements, host)
        coverage = {}
        if code:
            rules = registry.accelerator_of(code).rules
            coverage = {device: rules.coverage(code, device, host) for device in rules.devices(host)}
            misfits += rules.misfits(code, coverage, host)

        covered = [device for device, each in coverage.items() if each.runs]
        supply = Supply()
        if is_for_this_platform(requirements, host):
            devices = list(coverage) if waive and not covered else covered
            supply = self._supplier.supply(requirements.needs, code, devices, may_waive=bool(waive))
        if cpp_runtime:  # first, so that whatever else links to libstdc++ gets this one
            supply = replace(supply, providers={CPP_LIBRARY: cpp_runtime, **supply.providers})
        if supply.unmet:
            needs_driver = any(misfit.code == "driver-too-old" for misfit in misfits)
            if code and needs_driver and self._upgrade_would_supply(requirements, code, covered):
                title = registry.accelerator_of(code).title
                problem = f"The {title} libraries that flavorman would fetch for it need that newer driver too."
                misfits.append(Misfit("missing-library", problem, ()))
            else:
                misfits.append(missing_libraries(requirements, supply, host))
        return Verdict(
            requirements,
            code,
            coverage,
            supply,
            misfits=[misfit for misfit in misfits if misfit.code not in waive],
            waived=[misfit for misfit in misfits if misfit.code in waive] + supply.waived,
        )

    def _upgrade_would_supply(self, requirements: Requirements, code: GpuCode, devices: list[Device]) -> bool:
        host = registry.accelerator_of(code).rules.with_driver_for(code, self.machine.host)
        if host.driver not in self._suppliers_after_upgrade:
            self._suppliers_after_upgrade[host.driver] = Supplier(replace(self.machine, host=host), self.runtimes)
        return not self._suppliers_after_upgrade[host.driver].supply(requirements.needs, code, devices, False).unmet
