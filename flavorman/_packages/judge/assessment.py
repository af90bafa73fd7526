"""What the judge has found of one package on one machine."""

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
    package: Package
    verdict: Verdict = "unknown"
    devices: list[Device] = field(default_factory=list)  # that it can use, as far as the tests that were made tell
    covered: list[Device] = field(default_factory=list)  # that its own code is for
    findings: list[Finding] = field(default_factory=list)  # that bear on the verdict
    about_libraries: list[Finding] = field(default_factory=list)  # also where they do not, as with no GPU in view
    main: Binary | None = None
    linking: Linking | None = None
    needs: Needs | None = None

    @property
    def code(self) -> GpuCode | None:
        return self.main.code if self.main else None

    @property
    def has_unknown_devices(self) -> bool:
        """Returns whether nothing at all tells which GPUs it can use, so that no plan can go by its devices."""
        return self.verdict == "unknown" and not self.devices

    def has(self, *effects: Effect) -> bool:
        return any(finding.effect in effects for finding in self.findings)
