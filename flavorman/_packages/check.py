"""`check`: a report on each package that was named, or on all that bear on the GPUs."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property

from flavorman._ground.accelerators.cuda import wheels
from flavorman._ground.base.errors import FlavormanError
from flavorman._ground.host.detect import Detection, detect_machine
from flavorman._ground.host.process import this_process
from flavorman._ground.host.profile import host_from
from flavorman._ground.model.host import GivenHost
from flavorman._ground.model.machine import Machine
from flavorman._ground.model.reasons import Reason
from flavorman._packages import lookup, paths
from flavorman._packages.audit import Audit, Auditor
from flavorman._packages.cures import Cure, Curer
from flavorman._packages.environment import Environment
from flavorman._packages.inventory import Inventory
from flavorman._packages.package import Package
from flavorman._packages.report import PackageReport, fix_of

_ORDER = ("broken", "partly", "cpu", "unknown", "gpu")


def detection_for(host: GivenHost) -> Detection:
    if host is None:
        return detect_machine(this_process(), with_libraries=False)  # each package's own are found by their links
    return Detection(host_from(host))


class Checker:
    def __init__(self, environment: Environment, detection: Detection, is_this_machine: bool) -> None:
        self.inventory, self.host = Inventory(environment), detection.host
        machine = Machine(self.host, allows_executable_stack=detection.allows_executable_stack)
        self.auditor = Auditor(machine, is_this_machine)
        self._curer = Curer(self.auditor, environment.version, lambda: self.everything)

    @cached_property
    def everything(self) -> list[Audit]:
        return self._of_interest([Package(each, self.inventory) for each in self.inventory])

    def reports(self, names: Sequence[object] = (), run: bool = False) -> list[PackageReport]:
        with ExitStack() as cleanup:
            named = [audit for name in names for audit in self._named(name, cleanup)]
            audits = {audit.package.distribution.folder: audit for audit in (named if names else self.everything)}
            reports = [self.report(audit) for audit in audits.values()]
            if run:
                from flavorman._packages.running import with_tests

                reports = [with_tests(*pair, self.auditor) for pair in zip(reports, audits.values(), strict=True)]
        return sorted(reports, key=lambda report: (not report._is_a_problem, _ORDER.index(report.verdict), report.name))

    def report(self, audit: Audit) -> PackageReport:
        package = audit.package
        installed = self.inventory.by_name.get(package.name)
        is_installed = installed and os.path.realpath(installed.folder) == os.path.realpath(package.distribution.folder)
        cure = self._curer.cure(audit) if audit.faults and is_installed else Cure()
        reasons = [Reason(fault.code, fault.message) for fault in dict.fromkeys(audit.faults)]
        if cure.advice and reasons:
            reasons[-1] = replace(reasons[-1], message=f"{reasons[-1].message} {cure.advice}")
        gains_a_gpu = bool(cure.choice and len(cure.choice.devices) > len(audit.devices))
        gains_a_gpu |= audit.verdict == "cpu" and bool(cure.change and self.auditor.devices)
        return PackageReport(
            package.name,
            package.version,
            audit.verdict,
            [device.index for device in audit.devices],
            reasons,
            fix_of(cure.change, self.inventory, [cure.choice] if cure.choice else []) if cure.change else None,
            _is_a_problem=audit.verdict == "broken" or gains_a_gpu,
            _replacement=cure.choice,
        )

    def _named(self, given: object, cleanup: ExitStack) -> Iterator[Audit]:
        if not isinstance(given, str | os.PathLike):
            raise FlavormanError("bad-setting", f"A package is a name or a path, not {given!r}.")
        text = os.fsdecode(given)
        path = os.path.abspath(os.path.expanduser(text)) if "\0" not in text else ""
        is_a_path = not isinstance(given, str) or os.path.basename(text) != text or text.endswith((".whl", "."))
        if not is_a_path:
            try:
                yield from self._installed(text)
                return
            except FlavormanError as error:
                if error.code != "unknown-package" or not (text and os.path.exists(path)):
                    raise
        if not os.path.exists(path):
            raise FlavormanError("unknown-package", f"{text} does not exist.")
        if path.endswith(".whl") and not os.path.isdir(path):
            yield self.auditor.audit_wheel(paths.package_in_wheel(path, self.inventory.environment, cleanup))
            return
        packages = paths.packages_at(path, self.inventory.environment)
        yield from self._of_interest(packages) if len(packages) > 1 else map(self.auditor.audit, packages)

    def _installed(self, name: str) -> list[Audit]:
        audits: list[Audit] = []
        for distribution in lookup.distributions_named(name, self.inventory):
            files = {binary.path for binary in distribution.binaries}
            users = (
                [each for each in self.everything if each.needs and files.intersection(each.needs.in_use)]
                if wheels.is_nvidias(distribution.name)
                else []
            )
            package = Package(distribution, self.inventory)
            audits += users or map(self.auditor.audit, [package, *lookup.behind(package)])
        return audits

    def _of_interest(self, packages: list[Package]) -> list[Audit]:
        audits = [self.auditor.audit(package) for package in packages if lookup.of_interest(package)]
        return [audit for audit in audits if lookup.is_listed(audit.package) or audit.verdict == "broken"]
