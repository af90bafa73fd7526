"""Defines the judge's result."""

from dataclasses import dataclass, field
from typing import Literal

from flavorman._ground.model.host import Device
from flavorman._ground.model.requirements import GpuCode
from flavorman._packages.families.package import Package
from flavorman._packages.judge.linking import Linking
from flavorman._packages.judge.needs import Needs
from flavorman._packages.model.distribution import Binary
from flavorman._packages.model.findings import Effect, Finding

Verdict = Literal["gpu", "partly", "cpu", "broken", "unknown"]


@dataclass
class Assessment:
    """What the judge has found about one package on one machine."""

    package: Package
    verdict: Verdict = "unknown"
    devices: list[Device] = field(default_factory=list)  # the GPUs that it can use, as far as was tested
    covered: list[Device] = field(default_factory=list)  # the GPUs that its own code supports
    findings: list[Finding] = field(default_factory=list)  # the findings that affect the verdict
    # The findings about its libraries, including those that do not affect the verdict, as when no GPU is visible.
    library_findings: list[Finding] = field(default_factory=list)
    primary_library: Binary | None = None  # the library that was judged
    linking: Linking | None = None
    needs: Needs | None = None

    @property
    def code(self) -> GpuCode | None:
        return self.primary_library.code if self.primary_library else None

    @property
    def has_unknown_devices(self) -> bool:
        """Whether nothing tells which GPUs the package can use, so that no plan can rely on `devices`."""
        return self.verdict == "unknown" and not self.devices

    def has(self, *effects: Effect) -> bool:
        """Returns whether any finding has one of these effects."""
        return any(finding.effect in effects for finding in self.findings)
